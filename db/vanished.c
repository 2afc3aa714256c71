/* Records that outside=adopt keeps for a while, by the path that their file had. */
#include "db/query.h"
#include "db/rows.h"

bool catalog_may_have_vanished(struct catalog *catalog)
{
    return query_may_find(catalog, &catalog->vanished, "SELECT 1 FROM vanished LIMIT 1");
}

/* A damaged row leads to no record, and can still be deleted. */
static int read_vanished(void *context, const struct value *row, bool intact)
{
    struct vanished *vanished = context;

    if (row[0].type != SQLITE_TEXT)
        return -ECATALOG;
    *vanished = (struct vanished){xstrdup(row[0].data), intact ? row[1].number : 0, row[2].number};
    return 0;
}

int catalog_get_vanished(struct catalog *catalog, const char *path, struct vanished *vanished)
{
    *vanished = (struct vanished){0};

    int err = query_rows(catalog, "SELECT * FROM vanished WHERE path = ?", VALUES(text_value(path)),
                         read_vanished, vanished);
    return !err && strcmp(vanished->path, path) != 0 ? -ECATALOG : err;
}

int catalog_next_vanished(struct catalog *catalog, struct vanished *vanished)
{
    AUTO_FREE char *after = vanished->path ? vanished->path : xstrdup("");

    *vanished = (struct vanished){0};

    int err = query_rows(catalog, "SELECT * FROM vanished WHERE path > ? ORDER BY path LIMIT 1",
                         VALUES(text_value(after)), read_vanished, vanished);
    return !err && strcmp(vanished->path, after) <= 0 ? -ECATALOG : err;
}

int catalog_put_vanished(struct catalog *catalog, const struct vanished *vanished)
{
    catalog->vanished = SOME_ROWS;
    return query_put(catalog, "REPLACE INTO vanished VALUES (?, ?, ?, ?)",
                     VALUES(text_value(vanished->path), INT(vanished->id), INT(vanished->since)));
}

int catalog_delete_vanished(struct catalog *catalog, const char *path)
{
    return query_change(catalog, "DELETE FROM vanished WHERE path = ?", VALUES(text_value(path)));
}
