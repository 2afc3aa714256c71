/* Records and their chunks. */
#include <sys/stat.h>

#include "db/history.h"
#include "db/packed.h"
#include "db/parity.h"

static int read_record(void *context, const struct value *row, bool intact)
{
    struct record *record = context;

    *record = (struct record){
        .id = row[0].number,
        .hint = {(uint64_t)row[1].number, row[2].number},
        .generation = (uint32_t)row[3].number,
        .flags = (unsigned)row[4].number,
        .far_mtime = (int32_t)(row[4].number >> 32),
        .stamp = {(uint64_t)row[5].number, row[6].number, row[7].number},
        .mode = (uint32_t)row[8].number,
        .uid = (uint32_t)row[9].number,
        .gid = (uint32_t)row[10].number,
        .chunk_count = (uint64_t)row[14].number,
        .verified = row[15].number,
        .attempted = row[16].number,
        .resume = (uint64_t)row[17].number,
        .begun = row[18].number,
        .recorded = row[19].number,
        .origin = row[20].number,
    };
    if (!intact || !sums_unpack(&row[11], &record->total, 1) ||
        !sums_unpack(&row[12], &record->tail, 1) || !digests_unpack(&row[21], &record->digests))
        return -ECATALOG;
    record->blank = ranges_decode(row[13].data);
    return 0;
}

int catalog_get_record(struct catalog *catalog, int64_t id, struct record *record)
{
    *record = (struct record){0};

    int err = query_rows(catalog, "SELECT * FROM record WHERE id = ?",
                         ABOUT(SUBJECT(OF_RECORD, id), INT(id)), read_record, record);
    return err == -ENOENT || (!err && record->id != id) ? -ECATALOG : err;
}

static int write_record(struct catalog *catalog, const char *sql, const struct record *r)
{
    uint8_t total_blob[PACKED_SIZE(1)], tail_blob[PACKED_SIZE(1)],
        digests_blob[PACKED_DIGESTS_SIZE];
    struct value total = sums_pack(total_blob, &r->total, 1),
                 tail = sums_pack(tail_blob, &r->tail, 1);
    AUTO_FREE char *blank = r->blank.count ? ranges_encode(&r->blank) : NULL;
    uint64_t flags = (uint64_t)r->far_mtime << 32 | r->flags;

    return query_put_wider(
        catalog, sql,
        ABOUT(SUBJECT(OF_RECORD, r->id), INT(r->id), INT(r->hint.inode), INT(r->hint.birth),
              INT(r->generation), INT(flags), INT(r->stamp.size), INT(r->stamp.mtime),
              INT(r->stamp.ctime), INT(r->mode), INT(r->uid), INT(r->gid), total, tail,
              text_value(blank), INT(r->chunk_count), INT(r->verified), INT(r->attempted),
              INT(r->resume), INT(r->begun), int_or_null(r->recorded), int_or_null(r->origin),
              digests_pack(digests_blob, &r->digests)),
        3);
}

int catalog_put_record(struct catalog *catalog, const struct record *record)
{
    return write_record(catalog,
                        "REPLACE INTO record VALUES "
                        "(?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?, ?23, ?20, ?21, ?22)",
                        record);
}

int catalog_update_record(struct catalog *catalog, const struct record *record)
{
    return write_record(catalog,
                        "UPDATE record SET (birth, generation, flags, size, mtime, ctime, mode, "
                        "uid, gid, total, tail, blank, chunk_count, verified, attempted, resume, "
                        "begun, recorded, origin, digests, chk) = "
                        "(?3,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?) WHERE id = ?1",
                        record);
}

static int forget_orphan(struct catalog *catalog, int64_t id)
{
    return query_change(catalog, "DELETE FROM orphan WHERE record = ?",
                        ABOUT(SUBJECT(OF_ORPHAN, id), INT(id)));
}

/* `sql` may leave the record, and then all that it has stays too. */
static int delete_record(struct catalog *catalog, const char *sql, int64_t id, bool has_chunks)
{
    catalog_lock(catalog);
    int err = query_change(catalog, sql, ABOUT(SUBJECT(OF_RECORD, id), INT(id)));
    if (!err && has_chunks)
        err = query_change(catalog, "DELETE FROM chunk WHERE record = ?1 AND " IS_DELETED,
                           ABOUT(SUBJECT(OF_CHUNKS, id), INT(id)));
    if (!err)
        err = catalog_delete_number(catalog, id);
    if (!err)
        err = catalog_abandon_stripes(catalog, id);
    if (!err)
        err = forget_orphan(catalog, id);
    catalog_unlock(catalog);
    return err;
}

int catalog_delete_record(struct catalog *catalog, int64_t id)
{
    return delete_record(catalog, "DELETE FROM record WHERE id = ?", id, true);
}

int catalog_discard_orphan(struct catalog *catalog, const struct record *record)
{
    return delete_record(
        catalog,
        "DELETE FROM record WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM entry WHERE record = ?1)",
        record->id, record->chunk_count);
}

int catalog_unused_id(struct catalog *catalog, int64_t floor, int64_t *id)
{
    return query_number(catalog, "SELECT max(?, coalesce(max(id), 0) + 1) FROM record",
                        VALUES(INT(floor)), id);
}

int catalog_next_record(struct catalog *catalog, int64_t after, int64_t *id)
{
    return query_next(catalog, "SELECT min(id) FROM record WHERE id > ?", VALUES(INT(after)), id);
}

int catalog_next_with_inode(struct catalog *catalog, uint64_t inode, int64_t after, int64_t *id)
{
    return query_next(catalog,
                      "SELECT id FROM record WHERE id > ? AND inode = ? ORDER BY id LIMIT 1",
                      VALUES(INT(after), INT(inode)), id);
}

int catalog_next_outdated(struct catalog *catalog, uint32_t generation, int64_t after, int64_t last,
                          int64_t *id)
{
    return query_next(catalog,
                      "SELECT id FROM record WHERE id > ? AND id <= ? AND generation <> ? AND "
                      "mode & ? ORDER BY id LIMIT 1",
                      VALUES(INT(after), INT(last), INT(generation), INT(S_IFREG)), id);
}

int catalog_add_orphan(struct catalog *catalog, int64_t id)
{
    return query_put(catalog, "REPLACE INTO orphan VALUES (?, ?)",
                     ABOUT(SUBJECT(OF_ORPHAN, id), INT(id)));
}

int catalog_next_orphan(struct catalog *catalog, int64_t after, int64_t *id)
{
    return query_next(catalog, "SELECT min(record) FROM orphan WHERE record > ?",
                      VALUES(INT(after)), id);
}

int catalog_settle_orphan(struct catalog *catalog, int64_t id, bool *deleted)
{
    int64_t named;
    int err = query_number(catalog, "SELECT EXISTS (SELECT 1 FROM entry WHERE record = ?)",
                           VALUES(INT(id)), &named);

    *deleted = false;
    if (err || named)
        return err ? err : forget_orphan(catalog, id);
    err = catalog_close_finding(catalog, id, &(struct ending){"", "deleted"});
    if (!err)
        err = catalog_delete_record(catalog, id);
    *deleted = !err;
    return err;
}

struct chunk_search {
    int64_t id;
    struct chunk *chunk;
};

static int read_chunk(void *context, const struct value *row, bool intact)
{
    const struct chunk_search *search = context;
    struct chunk *chunk = search->chunk;
    const uint8_t *known = row[3].data;

    chunk->length = (unsigned)row[2].number;
    if (!intact || row[0].number != search->id || (uint64_t)row[1].number != chunk->number ||
        chunk->length > CHUNK_SEGMENTS || (known && row[3].size != chunk->length) ||
        !sums_unpack(&row[4], chunk->segments, chunk->length))
        return -ECATALOG;
    for (unsigned i = 0; known && i < chunk->length; i++)
        chunk->segments[i].known = known[i];
    return 0;
}

int catalog_get_chunk(struct catalog *catalog, int64_t id, uint64_t number, struct chunk *chunk)
{
    chunk->number = number;
    return query_rows(catalog, "SELECT * FROM chunk WHERE record = ? AND number = ?",
                      ABOUT(SUBJECT(OF_CHUNKS, id), INT(id), INT(number)), read_chunk,
                      &(struct chunk_search){id, chunk});
}

int catalog_put_chunk(struct catalog *catalog, int64_t id, const struct chunk *chunk)
{
    uint8_t blob[PACKED_SIZE(CHUNK_SEGMENTS)], known[CHUNK_SEGMENTS];
    struct value sums = sums_pack(blob, chunk->segments, chunk->length);
    bool uniform = true;

    for (unsigned i = 0; i < chunk->length; i++) {
        known[i] = (uint8_t)chunk->segments[i].known;
        uniform &= known[i] == known[0];
    }
    return query_put(catalog,
                     "INSERT INTO chunk VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (record, number) DO "
                     "UPDATE SET (record, number, length, known, sums, chk) = (?1,?2,?3,?4,?5,?6)",
                     ABOUT(SUBJECT(OF_CHUNKS, id), INT(id), INT(chunk->number), INT(chunk->length),
                           blob_value(known, uniform ? 0 : chunk->length), sums));
}

int catalog_next_chunk(struct catalog *catalog, int64_t id, uint64_t from, uint64_t *number)
{
    return query_next(catalog, "SELECT min(number) FROM chunk WHERE number > ? AND record = ?",
                      ABOUT(SUBJECT(OF_CHUNKS, id), INT(from - 1), INT(id)), (int64_t *)number);
}

int catalog_delete_chunks(struct catalog *catalog, int64_t id, uint64_t from, uint64_t to,
                          uint64_t *count)
{
    catalog_lock(catalog);
    int err =
        query_change(catalog, "DELETE FROM chunk WHERE record = ? AND number >= ? AND number < ?",
                     VALUES(INT(id), INT(from), INT(to)));
    *count = err ? 0 : (uint64_t)sqlite3_changes(catalog->db);
    catalog_unlock(catalog);
    return err;
}
