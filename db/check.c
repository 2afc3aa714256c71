#include "db/check.h"

#include "db/pending.h"
#include "db/rows.h"

struct checking {
    struct catalog *catalog;
    damage_visitor *visit;
    void *context;
};

static void PRINTF_LIKE(2, 3) complain(struct checking *c, const char *format, ...)
{
    struct error description;
    va_list args;

    va_start(args, format);
    sqlite3_vsnprintf(sizeof(description.text), description.text, format, args);
    va_end(args);
    c->visit(c->context, description.text);
}

static int read_text(void *text, const struct value *row, bool intact)
{
    (void)intact;
    *(char **)text = xstrdup(row[0].data ? row[0].data : "");
    return 0;
}

/*
 * If a view happens to come first in SQLite's list of tables, it takes the check for that of one
 * table, and looks neither at the free pages nor for lost ones (seen in 3.40). So the views are
 * dropped for the while, in a transaction that never reaches the file.
 */
int check_pages(struct catalog *catalog, const char *pragma, row_reader *read, void *context)
{
    AUTO_FREE char *drop = NULL;

    catalog_lock(catalog);
    int err = pending_catch_up(catalog);
    if (!err)
        err = query_rows(catalog,
                         "SELECT group_concat(printf('DROP VIEW \"%w\"', name), ';') "
                         "FROM sqlite_schema WHERE type = 'view'",
                         NO_VALUES, read_text, &drop);
    if (!err)
        err = query_script(catalog, drop);

    /* What stopped that is damage too, and the pragma can say more of it. */
    int verdict = query_rows(catalog, pragma, NO_VALUES, read, context);
    query_execute(catalog, "ROLLBACK", NO_VALUES);
    catalog_unlock(catalog);
    return err ? err : verdict;
}

static int read_verdict(void *checking, const struct value *row, bool intact)
{
    AUTO_FREE char *lines = xstrdup(row[0].data ? row[0].data : "");

    (void)intact;
    for (char *rest = lines, *line; (line = strsep(&rest, "\n"));)
        if (strcmp(line, "ok") != 0 && line[0] != '*') /* that is a heading */
            complain(checking, "%s", line);
    return 0;
}

static int count_damaged(void *count, const struct value *row, bool intact)
{
    (void)row;
    *(long long *)count += !intact;
    return 0;
}

static void check_table(struct catalog *catalog, const char *table, struct checking *c)
{
    char *sql = sqlite3_mprintf("SELECT * FROM \"%w\"", table);
    long long damaged = 0;
    int err = query_rows(catalog, sql, NO_VALUES, count_damaged, &damaged);

    query_finalize_all(catalog); /* statements are cached by the address of their SQL */
    sqlite3_free(sql);
    if (damaged)
        complain(c, "table %s has rows that fail their check: %lld", table, damaged);
    if (err && err != -ENOENT)
        complain(c, "table %s cannot be read to its end: %s", table, error_text(err));
}

static int check_definition(void *context, const struct definition *definition)
{
    struct checking *c = context;

    if (!definition->is_intact)
        complain(c, "the definition of %s %s is lost or altered", definition->type,
                 definition->name);
    else if (!strcmp(definition->type, "table"))
        check_table(c->catalog, definition->name, c);
    return 0;
}

void catalog_check(struct catalog *catalog, damage_visitor *visit, void *context)
{
    struct checking c = {catalog, visit, context};
    struct settings settings;
    int err = check_pages(catalog, "PRAGMA integrity_check(10)", read_verdict, &c);

    if (err)
        complain(&c, "its pages cannot be gone through: %s", error_text(err));
    if (catalog_get_settings(catalog, &settings))
        complain(&c, "the volume's settings cannot be read");
    err = catalog_each_definition(catalog, check_definition, &c);
    if (err)
        complain(&c, "its tables cannot be listed: %s", error_text(err));
}
