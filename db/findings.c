/* Open findings. */
#include "db/query.h"
#include "db/rows.h"

int finding_from_row(void *finding, const struct value *row, bool intact)
{
    if (!intact || row[1].number <= STATE_OK || row[1].number >= STATE_COUNT)
        return -ECATALOG;
    *(struct finding *)finding = (struct finding){
        .state = (enum state)row[1].number,
        .ranges = ranges_decode(row[2].data),
        .first_seen = row[3].number,
        .last_verified = row[4].number,
    };
    return 0;
}

int catalog_get_finding(struct catalog *catalog, int64_t id, struct finding *finding)
{
    *finding = (struct finding){STATE_OK};
    if (!query_may_find(catalog, &catalog->findings, "SELECT min(record) FROM finding"))
        return 0;

    int err = query_rows(catalog, "SELECT * FROM finding WHERE record = ?",
                         ABOUT(SUBJECT(OF_FINDING, id), INT(id)), finding_from_row, finding);
    return err == -ENOENT ? 0 : err;
}

int catalog_put_finding(struct catalog *catalog, int64_t id, const struct finding *finding)
{
    AUTO_FREE char *ranges = ranges_encode(&finding->ranges);

    catalog->findings = SOME_ROWS;
    return query_put(catalog, "REPLACE INTO finding VALUES (?, ?, ?, ?, ?, ?)",
                     VALUES(INT(id), INT(finding->state), text_value(ranges),
                            INT(finding->first_seen), INT(finding->last_verified)));
}

int catalog_put_scar(struct catalog *catalog, int64_t id, uint64_t start, const void *crcs,
                     size_t size)
{
    return query_put(catalog, "REPLACE INTO scar VALUES (?, ?, ?, ?)",
                     VALUES(INT(id), INT(start), blob_value(crcs, size)));
}

static int read_scar(void *context, const struct value *row, bool intact)
{
    const struct value *crcs = context;

    if (!intact || row[2].size != crcs->size)
        return -ECATALOG;
    memcpy((void *)crcs->data, row[2].data, crcs->size);
    return 0;
}

int catalog_get_scar(struct catalog *catalog, int64_t id, uint64_t start, void *crcs, size_t size)
{
    return query_rows(catalog, "SELECT * FROM scar WHERE record = ? AND start = ?",
                      VALUES(INT(id), INT(start)), read_scar,
                      &(struct value){.data = crcs, .size = size});
}

int catalog_next_finding(struct catalog *catalog, int64_t after, int64_t *id)
{
    return query_next(catalog, "SELECT min(record) FROM finding WHERE record > ?",
                      VALUES(INT(after)), id);
}

int catalog_count_findings(struct catalog *catalog, int64_t *count)
{
    return query_number(catalog,
                        "SELECT count(*) FROM finding WHERE EXISTS "
                        "(SELECT 1 FROM entry WHERE entry.record = finding.record)",
                        NO_VALUES, count);
}
