/* Open findings, and the history of closed ones. */
#include <stdio.h>

#include "db/evidence.h"
#include "db/query.h"
#include "db/rows.h"

static int read_finding(void *context, const struct value *row, bool intact)
{
    if (!intact || row[1].number <= STATE_OK || row[1].number >= STATE_COUNT)
        return -ECATALOG;
    *(struct finding *)context = (struct finding){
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

    int err = query_rows(catalog, "SELECT * FROM finding WHERE record = ?", VALUES(INT(id)),
                         read_finding, finding);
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

static int add_to_history(struct catalog *catalog, const struct finding *finding, const char *path,
                          const char *reason)
{
    AUTO_FREE char *ranges = ranges_encode(&finding->ranges);
    int64_t serial;
    int err = query_number(catalog, "SELECT coalesce(max(serial), 0) + 1 FROM history", NO_VALUES,
                           &serial);

    if (err)
        return err;
    return query_put(catalog, "INSERT INTO history VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                     VALUES(INT(serial), INT(finding->state), text_value(ranges),
                            INT(finding->first_seen), INT(finding->last_verified), text_value(path),
                            text_value(reason), INT(realtime_ns() / NS_PER_S)));
}

int catalog_close_finding(struct catalog *catalog, int64_t id, const char *path, const char *reason)
{
    struct finding finding;

    catalog_lock(catalog);
    int err = catalog_get_finding(catalog, id, &finding);
    if (err == -ECATALOG) {
        finding.state = STATE_UNVERIFIABLE;
        err = 0;
    }
    if (!err && finding.state != STATE_OK) {
        AUTO_FREE char *own = NULL;
        if (!path)
            path = catalog_record_path(catalog, id, &own) ? "" : own;
        err = add_to_history(catalog, &finding, path, reason);
        if (!err)
            err = catalog_drop_finding(catalog, id);
    }
    catalog_unlock(catalog);
    ranges_clear(&finding.ranges);
    return err;
}

int catalog_add_healed(struct catalog *catalog, int64_t id, const struct finding *healed)
{
    AUTO_FREE char *path = NULL;

    catalog_lock(catalog);
    int unnamed = catalog_record_path(catalog, id, &path);
    int err = add_to_history(catalog, healed, unnamed ? "" : path, healed->source);
    catalog_unlock(catalog);
    return err;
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

static int read_closed(void *context, const struct value *row, bool intact)
{
    struct closed_finding *closed = context;

    if (row[0].number <= closed->serial || !row[5].data || !row[6].data ||
        read_finding(&closed->finding, row, intact))
        return -ECATALOG;
    closed->serial = row[0].number;
    closed->path = xstrdup(row[5].data);
    bool healed = closed->finding.state == STATE_HEALED;
    if (healed)
        snprintf(closed->finding.source, sizeof(closed->finding.source), "%s",
                 (const char *)row[6].data);
    closed->reason = xstrdup(healed ? "healed" : row[6].data);
    closed->closed = row[7].number;
    return 0;
}

int catalog_walk_history(struct catalog *catalog, history_visitor *visit, void *context)
{
    struct closed_finding closed = {0};
    int err;

    while (!(err = query_rows(catalog, "SELECT * FROM history WHERE serial > ? ORDER BY 1 LIMIT 1",
                              VALUES(INT(closed.serial)), read_closed, &closed))) {
        err = visit(context, &closed);
        ranges_clear(&closed.finding.ranges);
        free(closed.path);
        free(closed.reason);
        if (err)
            return err;
    }
    return err == -ENOENT ? 0 : err;
}
