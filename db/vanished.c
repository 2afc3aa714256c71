/* Records that outside=adopt keeps for a while, by the name that their file had. */
#include <stdio.h>

#include "db/query.h"
#include "db/rows.h"

bool catalog_may_have_vanished(struct catalog *catalog)
{
    return query_may_find(catalog, &catalog->vanished, "SELECT 1 FROM vanished LIMIT 1");
}

static int read_vanished(void *context, const struct value *row, bool intact)
{
    struct vanished *vanished = context;

    if (row[1].type != SQLITE_TEXT || row[1].size >= sizeof(vanished->entry.name))
        return -ECATALOG;
    *vanished = (struct vanished){
        {.parent = row[0].number, .damaged = !intact, .id = intact ? row[2].number : 0},
        row[3].number};
    snprintf(vanished->entry.name, sizeof(vanished->entry.name), "%s", (const char *)row[1].data);
    return 0;
}

/* Less than 0 if `a` comes first. */
static int compare_names(const struct entry *a, const struct entry *b)
{
    return a->parent != b->parent ? (a->parent > b->parent ? 1 : -1) : strcmp(a->name, b->name);
}

int catalog_get_vanished(struct catalog *catalog, const struct entry *name,
                         struct vanished *vanished)
{
    int err =
        catalog_may_have_vanished(catalog)
            ? query_rows(catalog, "SELECT * FROM vanished WHERE parent = ? AND name = ?",
                         VALUES(INT(name->parent), text_value(name->name)), read_vanished, vanished)
            : -ENOENT;

    return !err && compare_names(name, &vanished->entry) != 0 ? -ECATALOG : err;
}

int catalog_next_vanished(struct catalog *catalog, struct vanished *vanished)
{
    struct entry after = vanished->entry;
    int err =
        catalog_may_have_vanished(catalog)
            ? query_rows(catalog,
                         "SELECT * FROM vanished WHERE (parent, name) > (?, ?) "
                         "ORDER BY parent, name LIMIT 1",
                         VALUES(INT(after.parent), text_value(after.name)), read_vanished, vanished)
            : -ENOENT;

    return !err && compare_names(&after, &vanished->entry) >= 0 ? -ECATALOG : err;
}

int catalog_put_vanished(struct catalog *catalog, const struct vanished *vanished)
{
    const struct entry *name = &vanished->entry;

    catalog->vanished = SOME_ROWS;
    return query_put(
        catalog, "REPLACE INTO vanished VALUES (?, ?, ?, ?, ?)",
        VALUES(INT(name->parent), text_value(name->name), INT(name->id), INT(vanished->since)));
}

int catalog_delete_vanished(struct catalog *catalog, const struct entry *name)
{
    return query_change(catalog, "DELETE FROM vanished WHERE parent = ? AND name = ?",
                        VALUES(INT(name->parent), text_value(name->name)));
}
