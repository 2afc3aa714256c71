#include "db/rules.h"

#include "db/query.h"

static int read_rules(void *context, const struct value *row, bool intact)
{
    char **text = context;

    if (!intact || *text)
        return -ECATALOG;
    *text = xstrdup(row[1].data ? row[1].data : "");
    return 0;
}

int catalog_get_rules(struct catalog *catalog, char **text)
{
    AUTO_FREE char *stored = NULL;
    int err = query_rows(catalog, "SELECT * FROM rules", NO_VALUES, read_rules, &stored);

    *text = xstrdup(err ? "" : stored);
    return err == -ENOENT ? 0 : err;
}

int catalog_put_rules(struct catalog *catalog, const char *text)
{
    catalog_lock(catalog);
    int err = query_change(catalog, "DELETE FROM rules", NO_VALUES); /* a damaged row too */
    if (!err)
        err = query_put(catalog, "INSERT INTO rules VALUES (?, ?, ?)",
                        VALUES(INT(1), text_value(text)));
    catalog_unlock(catalog);
    return err;
}
