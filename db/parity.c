#include "db/parity.h"

#include "db/packed.h"

#define PUT_STRIPE "REPLACE INTO stripe VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"

void stripe_clear(struct stripe *stripe)
{
    ranges_clear(&stripe->blocks);
}

bool catalog_may_have_stripes(struct catalog *catalog)
{
    return query_may_find(catalog, &catalog->stripes, "SELECT min(record) FROM stripe");
}

static int read_stripe(void *context, const struct value *row, bool intact)
{
    struct stripe *stripe = context;

    *stripe = (struct stripe){row[0].number, (uint64_t)row[1].number};
    if (!intact || !sums_unpack(&row[3], &stripe->sums, 1))
        return 0;
    stripe->size = (uint64_t)row[2].number;
    stripe->blocks = ranges_decode(row[4].data);
    stripe->percent = (unsigned)row[5].number;
    stripe->extent =
        (struct extent){row[6].number, (uint64_t)row[7].number, (uint64_t)row[8].number};
    stripe->crc = (uint32_t)row[9].number;
    return 0;
}

int catalog_next_stripe(struct catalog *catalog, int64_t id, uint64_t from, struct stripe *stripe)
{
    stripe_clear(stripe);
    if (!catalog_may_have_stripes(catalog))
        return -ENOENT;

    int err = query_rows(
        catalog, "SELECT * FROM stripe WHERE record = ? AND number >= ? ORDER BY number LIMIT 1",
        ABOUT(SUBJECT(OF_STRIPES, id), INT(id), INT(from)), read_stripe, stripe);
    return !err && (stripe->record != id || stripe->number < from) ? -ECATALOG : err;
}

int catalog_get_stripe(struct catalog *catalog, int64_t id, uint64_t number, struct stripe *stripe)
{
    int err = catalog_next_stripe(catalog, id, number, stripe);

    return !err && stripe->number != number ? -ENOENT : err;
}

int catalog_stripe_in_pack(struct catalog *catalog, int64_t pack, struct stripe *stripe)
{
    stripe_clear(stripe);
    return query_rows(catalog, "SELECT * FROM stripe WHERE pack = ? ORDER BY start LIMIT 1",
                      VALUES(INT(pack)), read_stripe, stripe);
}

int catalog_put_stripe(struct catalog *catalog, const struct stripe *s)
{
    uint8_t sums[PACKED_SIZE(1)];
    AUTO_FREE char *blocks = ranges_encode(&s->blocks);

    catalog->stripes = SOME_ROWS;
    return query_put(catalog, PUT_STRIPE,
                     VALUES(INT(s->record), INT(s->number), INT(s->size),
                            sums_pack(sums, &s->sums, 1), text_value(blocks), INT(s->percent),
                            INT(s->extent.pack), INT(s->extent.start), INT(s->extent.length),
                            INT(s->crc)));
}

int catalog_delete_stripe(struct catalog *catalog, const struct stripe *stripe)
{
    return query_change(catalog, "DELETE FROM stripe WHERE record = ? AND number = ?",
                        VALUES(INT(stripe->record), INT(stripe->number)));
}

int catalog_clear_stripes(struct catalog *catalog)
{
    int err = query_change(catalog, "DELETE FROM stripe", NO_VALUES);

    return err ? err : query_change(catalog, "DELETE FROM due", NO_VALUES);
}

int catalog_copy_stripes(struct catalog *from, struct catalog *to)
{
    to->stripes = SOME_ROWS;

    int err = query_copy(from, "SELECT * FROM stripe", 10, 0, to, PUT_STRIPE);
    return err ? err
               : query_change(to, "DELETE FROM stripe WHERE record NOT IN (SELECT id FROM record)",
                              NO_VALUES);
}

int catalog_next_abandoned(struct catalog *catalog, int64_t after, int64_t *id)
{
    return query_next(catalog,
                      "SELECT record FROM due WHERE record > ? AND since = 0 AND NOT EXISTS "
                      "(SELECT 1 FROM record WHERE id = due.record) ORDER BY 1 LIMIT 1",
                      VALUES(INT(after)), id);
}

static int read_use(void *use, const struct value *row, bool intact)
{
    (void)intact; /* totals have no check value */
    *(struct pack_use *)use = (struct pack_use){(uint64_t)row[0].number, (uint64_t)row[1].number,
                                                (uint64_t)row[2].number};
    return 0;
}

int catalog_pack_use(struct catalog *catalog, int64_t pack, struct pack_use *use)
{
    return query_rows(catalog,
                      "SELECT count(*), sum(length), max(start + length) FROM stripe "
                      "WHERE pack = ?",
                      VALUES(INT(pack)), read_use, use);
}

int catalog_last_pack(struct catalog *catalog, int64_t *pack)
{
    return query_number(catalog, "SELECT max(pack) FROM stripe", NO_VALUES, pack);
}

int catalog_put_due(struct catalog *catalog, int64_t id, int64_t since)
{
    catalog->due = SOME_ROWS;
    return query_put(catalog, "REPLACE INTO due VALUES (?, ?, ?)",
                     ABOUT(SUBJECT(OF_DUE, id), INT(id), INT(since)));
}

static int delete_if_due(struct catalog *catalog, const char *sql, int64_t id)
{
    struct values values = ABOUT(SUBJECT(OF_DUE, id), INT(id));
    bool may_be_due = query_may_find(catalog, &catalog->due, "SELECT min(record) FROM due") &&
                      query_number(catalog, "SELECT 1 FROM due WHERE record = ?", values,
                                   &(int64_t){0}) != -ENOENT;

    return may_be_due ? query_change(catalog, sql, values) : 0;
}

int catalog_delete_due(struct catalog *catalog, int64_t id)
{
    return delete_if_due(catalog, "DELETE FROM due WHERE record = ?", id);
}

int catalog_make_due_beyond(struct catalog *catalog, int64_t pack, uint64_t size)
{
    int err = 0;

    for (int64_t start = -1, id; !err;) {
        err = query_next(catalog,
                         "SELECT min(start) FROM stripe WHERE start > ? AND pack = ? AND "
                         "start + length > ?",
                         VALUES(INT(start), INT(pack), INT(size)), &start);
        if (!err)
            err = query_number(catalog, "SELECT record FROM stripe WHERE pack = ? AND start = ?",
                               VALUES(INT(pack), INT(start)), &id);
        if (!err)
            err = catalog_put_due(catalog, id, 0);
    }
    return err == -ENOENT ? 0 : err;
}

int catalog_abandon_stripes(struct catalog *catalog, int64_t id)
{
    AUTO_STRIPE struct stripe stripe = {0};

    if (!catalog_next_stripe(catalog, id, 0, &stripe))
        return catalog_put_due(catalog, id, 0);
    return delete_if_due(catalog, "DELETE FROM due WHERE record = ?1 AND " IS_DELETED, id);
}

struct due {
    int64_t id, since;
};

static int read_due(void *due, const struct value *row, bool intact)
{
    *(struct due *)due = (struct due){row[0].number, intact ? row[1].number : 0};
    return 0;
}

int catalog_next_due(struct catalog *catalog, int64_t after, struct range recent, int64_t *id,
                     int64_t *since)
{
    struct due due = {0};
    int err = query_rows(catalog,
                         "SELECT * FROM due WHERE record > ? AND (since <= ? OR since >= ?) "
                         "ORDER BY record LIMIT 1",
                         VALUES(INT(after), INT(recent.start), INT(recent.end)), read_due, &due);

    *id = due.id;
    *since = due.since;
    return !err && due.id <= after ? -ECATALOG : err;
}

int catalog_earliest_due(struct catalog *catalog, int64_t *since)
{
    return query_number(catalog, "SELECT min(since) FROM due", NO_VALUES, since);
}
