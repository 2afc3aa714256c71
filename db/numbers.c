/* What makes a record's number: the era of its id, or a row of its own. */
#include "db/query.h"
#include "db/rows.h"

int catalog_begin_era(struct catalog *catalog, int64_t first, uint64_t salt)
{
    catalog_lock(catalog);
    int err = query_change(catalog, "DELETE FROM era WHERE first >= ?", VALUES(INT(first)));
    if (!err)
        err = query_put(catalog, "INSERT INTO era VALUES (?, ?, ?)", VALUES(INT(first), INT(salt)));
    catalog_unlock(catalog);
    return err;
}

static int read_pair(void *pair, const struct value *row, bool intact)
{
    ((int64_t *)pair)[0] = row[0].number;
    ((int64_t *)pair)[1] = row[1].number;
    return intact ? 0 : -ECATALOG;
}

int catalog_get_era(struct catalog *catalog, int64_t id, struct era *era)
{
    int64_t row[2] = {0}, next;
    int err = query_rows(catalog, "SELECT * FROM era WHERE first <= ? ORDER BY first DESC LIMIT 1",
                         ABOUT(OF_ERAS, INT(id)), read_pair, row);

    if (err && err != -ENOENT)
        return err;
    err = query_next(catalog, "SELECT min(first) FROM era WHERE first > ?", ABOUT(OF_ERAS, INT(id)),
                     &next);
    *era = (struct era){row[0], err ? id : next - 1, (uint64_t)row[1]};
    if (err == -ENOENT)
        era->last = INT64_MAX;
    return 0;
}

static bool may_have_numbers(struct catalog *catalog)
{
    return query_may_find(catalog, &catalog->numbers, "SELECT min(record) FROM number");
}

int catalog_get_number(struct catalog *catalog, int64_t id, uint64_t *number)
{
    int64_t row[2] = {0};
    int err = may_have_numbers(catalog)
                  ? query_rows(catalog, "SELECT * FROM number WHERE record = ?",
                               ABOUT(SUBJECT(OF_NUMBER, id), INT(id)), read_pair, row)
                  : -ENOENT;

    *number = (uint64_t)row[1];
    return !err && row[0] != id ? -ECATALOG : err;
}

int catalog_find_number(struct catalog *catalog, uint64_t number, int64_t *id)
{
    int64_t row[2] = {0};
    int err = query_rows(catalog, "SELECT * FROM number WHERE number = ?", VALUES(INT(number)),
                         read_pair, row);

    *id = row[0];
    return err;
}

int catalog_put_number(struct catalog *catalog, int64_t id, uint64_t number)
{
    catalog->numbers = SOME_ROWS;
    return query_put(catalog, "REPLACE INTO number VALUES (?, ?, ?)", VALUES(INT(id), INT(number)));
}

int catalog_delete_number(struct catalog *catalog, int64_t id)
{
    return may_have_numbers(catalog)
               ? query_change(catalog, "DELETE FROM number WHERE record = ?1 AND " IS_DELETED,
                              ABOUT(SUBJECT(OF_NUMBER, id), INT(id)))
               : 0;
}

int catalog_renumber(struct catalog *catalog)
{
    int err = query_change(catalog, "DELETE FROM number", NO_VALUES);

    return err ? err : catalog_begin_era(catalog, 0, random_number());
}
