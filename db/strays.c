/*
 * Matching moved files. Each stray of B looks for a partner among those of A, by the index, and
 * takes it. One with the same name comes first, so that a renamed folder's duplicates pair up.
 */
#include "db/strays.h"

#include "db/query.h"

#define COLUMNS "size, crc32, name, path, crc32c, crc64nvme"

/* Sums that only one side has do not count. */
#define SAME_CONTENT \
    "size = ?1 AND crc32 = ?2 AND coalesce(crc32c = ?5, 1) AND coalesce(crc64nvme = ?6, 1)"

enum {
    SIZE,
    CRC32,
    NAME,
    PATH,
    COLUMN_COUNT = 6
};

struct matching {
    struct catalog *catalog;
    stray_visitor *visit;
    void *context;
    char *partner;
};

static int run(struct catalog *catalog, const char *sql, struct values values)
{
    return query_errno(catalog, query_execute(catalog, sql, values));
}

int strays_begin(struct catalog *catalog)
{
    return query_errno(catalog,
                       sqlite3_exec(catalog->db,
                                    "PRAGMA temp_store = FILE;"
                                    "PRAGMA cache_spill = ON;"
                                    "PRAGMA temp.cache_size = -65536;"
                                    "PRAGMA temp.journal_mode = OFF;"
                                    "CREATE TEMP TABLE only_a(" COLUMNS
                                    ", PRIMARY KEY(size, crc32, name, path)) WITHOUT ROWID;"
                                    "CREATE TEMP TABLE only_b(" COLUMNS ");"
                                    "CREATE TEMP TABLE still_b(" COLUMNS ");"
                                    "CREATE TEMP TABLE last_b(" COLUMNS ");"
                                    "BEGIN",
                                    NULL, NULL, NULL));
}

static struct value sum_value(const struct known_sums *sums, enum sum_id id)
{
    return sums->known & SUM_BIT(id) ? INT(sums->sums.value[id]) : text_value(NULL);
}

int strays_add(struct catalog *catalog, enum side side, const char *path, uint64_t size,
               const struct known_sums *sums)
{
    /* With no CRC-32, a file must match nothing. */
    struct value crc32 = sums->known ? sum_value(sums, SUM_CRC32) : INT(-1 - (int)side);

    return run(catalog,
               side == SIDE_A ? "INSERT INTO only_a VALUES (?, ?, ?, ?, ?, ?)"
                              : "INSERT INTO only_b VALUES (?, ?, ?, ?, ?, ?)",
               VALUES(INT(size), crc32, text_value(basename(path)), text_value(path),
                      sum_value(sums, SUM_CRC32C), sum_value(sums, SUM_CRC64NVME)));
}

static int read_partner(void *matching, const struct value *row, bool intact)
{
    (void)intact;
    ((struct matching *)matching)->partner = xstrdup(row[0].data);
    return 0;
}

/* Looks for a partner by `search`. A stray that finds none goes on, by `keep`. */
static int pair(struct matching *m, const struct value *row, const char *search, const char *keep)
{
    struct values stray = {row, COLUMN_COUNT};
    int err = search ? query_rows(m->catalog, search, stray, read_partner, m) : -ENOENT;

    if (err)
        return err == -ENOENT ? run(m->catalog, keep, stray) : err;

    AUTO_FREE char *partner = m->partner;
    err = run(m->catalog, "DELETE FROM only_a WHERE (size, crc32, name, path) = (?, ?, ?, ?)",
              VALUES(row[SIZE], row[CRC32], text_value(basename(partner)), text_value(partner)));
    return err ? err : m->visit(m->context, partner, row[PATH].data);
}

static int pair_by_name(void *matching, const struct value *row, bool intact)
{
    (void)intact;
    return pair(matching, row,
                "SELECT path FROM only_a WHERE " SAME_CONTENT " AND name = ?3 LIMIT 1",
                "INSERT INTO still_b VALUES (?, ?, ?, ?, ?, ?)");
}

/* Empty files are all alike, which shows no move. */
static int pair_by_content(void *matching, const struct value *row, bool intact)
{
    (void)intact;
    return pair(matching, row,
                row[SIZE].number ? "SELECT path FROM only_a WHERE " SAME_CONTENT " LIMIT 1" : NULL,
                "INSERT INTO last_b VALUES (?, ?, ?, ?, ?, ?)");
}

static int visit_single(void *matching, const struct value *row, bool intact)
{
    struct matching *m = matching;

    (void)intact;
    return m->visit(m->context, row[0].data, row[1].data);
}

int strays_match(struct catalog *catalog, stray_visitor *visit, void *context)
{
    static const struct {
        const char *sql;
        row_reader *read;
    } passes[] = {
        {"SELECT * FROM only_b", pair_by_name},
        {"SELECT * FROM still_b", pair_by_content},
        {"SELECT path, NULL FROM only_a ORDER BY path", visit_single},
        {"SELECT NULL, path FROM last_b", visit_single},
    };
    struct matching m = {catalog, visit, context};

    for (size_t i = 0; i < ARRAY_SIZE(passes); i++) {
        int err = query_rows(catalog, passes[i].sql, NO_VALUES, passes[i].read, &m);
        if (err && err != -ENOENT)
            return err;
    }
    return 0;
}
