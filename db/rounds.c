#include "db/rounds.h"

#include "db/query.h"

static int read_round(void *context, const struct value *row, bool intact)
{
    struct round *round = context;

    *round = (struct round){row[1].number, row[2].number};
    return intact ? 0 : -ECATALOG;
}

int catalog_get_round(struct catalog *catalog, const char *path, struct round *round)
{
    return query_rows(catalog, "SELECT * FROM round WHERE path = ?", VALUES(text_value(path)),
                      read_round, round);
}

int catalog_put_round(struct catalog *catalog, const char *path, const struct round *round)
{
    return query_put(catalog, "REPLACE INTO round VALUES (?, ?, ?, ?)",
                     VALUES(text_value(path), INT(round->started), INT(round->unrecorded)));
}

int catalog_clear_rounds(struct catalog *catalog)
{
    return query_change(catalog, "DELETE FROM round", NO_VALUES);
}
