/*
 * SQLite keeps the text that made each table, index and view, and has no check on it. A flipped bit
 * there can rename a column, drop a key or change what a view says, and all still looks sound. So
 * the text is compared with that of an empty catalog, made in memory by the same steps.
 *
 * Objects that a user has added have other names, and are not looked at.
 */
#include "db/check.h"
#include "db/query.h"

struct comparing {
    struct catalog *catalog;
    definition_visitor *visit;
    void *context;
    const struct value *expected;
};

#define DEFINITIONS "SELECT type, name, tbl_name, sql, 0 FROM sqlite_schema"
#define COMPARED 4 /* columns; the last stands where a check value would */

static int compare_row(void *context, const struct value *row, bool intact)
{
    const struct value *expected = ((struct comparing *)context)->expected;

    (void)intact;
    for (size_t i = 0; i < COMPARED; i++)
        if (row[i].type != expected[i].type || row[i].size != expected[i].size ||
            (row[i].size && memcmp(row[i].data, expected[i].data, row[i].size) != 0))
            return -ECATALOG;
    return 0;
}

static int look_up(void *context, const struct value *row, bool intact)
{
    struct comparing *c = context;

    (void)intact;
    c->expected = row;

    int err = query_rows(c->catalog, DEFINITIONS " WHERE name = ?", VALUES(row[1]), compare_row, c);
    if (err && err != -ENOENT && err != -ECATALOG)
        return err;
    return c->visit(c->context, &(struct definition){row[0].data, row[1].data, !err});
}

int catalog_each_definition(struct catalog *catalog, definition_visitor *visit, void *context)
{
    struct comparing c = {catalog, visit, context};
    struct catalog *model;
    int err = catalog_open_model(&model);

    if (err)
        return err;
    err = query_rows(model, DEFINITIONS, NO_VALUES, look_up, &c);
    catalog_close(model);
    return err;
}

static int stop_unless_usable(void *unused, const struct definition *definition)
{
    (void)unused;
    return definition->is_intact || !strcmp(definition->type, "view") ? 0 : -ECATALOG;
}

int catalog_check_tables(struct catalog *catalog)
{
    return catalog_each_definition(catalog, stop_unless_usable, NULL);
}
