#include "db/evidence.h"

#include "db/query.h"

int catalog_clear_scrubs(struct catalog *catalog)
{
    return query_change(catalog, "DELETE FROM scrub", NO_VALUES);
}

int catalog_clear_history(struct catalog *catalog)
{
    return query_change(catalog, "DELETE FROM history", NO_VALUES);
}

int catalog_drop_finding(struct catalog *catalog, int64_t id)
{
    return query_change(catalog, "DELETE FROM finding WHERE record = ?", VALUES(INT(id)));
}

struct copying {
    struct catalog *to;
    const char *insert;
    size_t columns; /* before the check value */
    int error;      /* of `to` */
};

static int copy_row(void *context, const struct value *row, bool intact)
{
    struct copying *c = context;

    if (intact)
        c->error = query_put(c->to, c->insert, (struct values){row, c->columns});
    return c->error;
}

int catalog_copy_scrubs(struct catalog *from, struct catalog *to)
{
    struct copying c = {to, "REPLACE INTO scrub VALUES (?, ?, ?, ?, ?, ?, ?)", 6};

    query_rows(from, "SELECT * FROM scrub", NO_VALUES, copy_row, &c);
    return c.error;
}

int catalog_copy_history(struct catalog *from, struct catalog *to)
{
    struct copying c = {to, "REPLACE INTO history VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", 8};

    query_rows(from, "SELECT * FROM history", NO_VALUES, copy_row, &c);
    return c.error;
}
