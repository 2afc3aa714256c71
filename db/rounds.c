#include "db/rounds.h"

#include "db/query.h"

/* Whether the column `path` is below the first parameter. A '0' sorts just after a '/'. */
#define IS_BELOW "(?1 = '' AND path <> '' OR path > ?1 || '/' AND path < ?1 || '0')"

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

static int add_shortfall(void *context, const struct value *row, bool intact)
{
    struct round *round = context;
    bool failed = !intact || row[2].number == ROUND_FAILED || round->unrecorded == ROUND_FAILED;

    round->unrecorded = failed ? ROUND_FAILED : MAX(round->unrecorded, row[2].number);
    return 0;
}

int catalog_add_rounds_below(struct catalog *catalog, const char *path, struct round *round)
{
    int err = query_rows(catalog, "SELECT * FROM round WHERE " IS_BELOW, VALUES(text_value(path)),
                         add_shortfall, round);

    return err == -ENOENT ? 0 : err;
}

/* A time to come was taken from a wrong clock. */
int catalog_put_round(struct catalog *catalog, const char *path, const struct round *round)
{
    int err = query_change(
        catalog, "DELETE FROM round WHERE " IS_BELOW " AND (started <= ?2 OR started > ?3)",
        VALUES(text_value(path), INT(round->started), INT(realtime_ns() / NS_PER_S)));

    return err ? err
               : query_put(catalog, "REPLACE INTO round VALUES (?, ?, ?, ?)",
                           VALUES(text_value(path), INT(round->started), INT(round->unrecorded)));
}

int catalog_clear_rounds(struct catalog *catalog)
{
    return query_change(catalog, "DELETE FROM round", NO_VALUES);
}

bool catalog_has_unended_scrub(struct catalog *catalog, const char *path, int64_t since)
{
    int64_t started;

    return !query_number(catalog,
                         "SELECT started FROM scrub WHERE " IS_BELOW
                         " AND started > ?2 AND NOT coalesce(ended, 0) LIMIT 1",
                         VALUES(text_value(path), INT(since)), &started);
}
