#include "db/history.h"

#include <stdio.h>

#include "db/evidence.h"
#include "db/incidents.h"
#include "db/query.h"

#define PUT_HISTORY                                                                         \
    "REPLACE INTO history(serial, state, ranges, first_seen, last_verified, path, reason, " \
    "closed, record, sums_before, sums_after, partial, chk) VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?)"
#define HISTORY_COLUMNS 8
#define HISTORY_ADDED 4

#define PUT_LOGGED "REPLACE INTO scrub_log VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
#define LOGGED_COLUMNS 11

/* NULL if it says nothing. The caller frees it. */
static char *encode_fixity(const struct fixity *fixity)
{
    AUTO_JSON json_object *object = json_object_new_object();

    fixity_to_json(object, fixity);
    return fixity->sums.known ? xstrdup(json_line(object)) : NULL;
}

static int decode_fixity(const struct value *text, struct fixity *fixity)
{
    AUTO_JSON json_object *object = json_tokener_parse(text->data ? text->data : "{}");
    struct error error;

    return !object || fixity_from_json(object, fixity, &error) ? -ECATALOG : 0;
}

static int put_closed(struct catalog *catalog, const struct closed_finding *closed)
{
    const struct finding *finding = &closed->finding;
    AUTO_FREE char *ranges = ranges_encode(&finding->ranges);
    AUTO_FREE char *before = encode_fixity(&closed->sums.before);
    AUTO_FREE char *after = encode_fixity(&closed->sums.after);
    const char *reason = finding->state == STATE_HEALED ? finding->source : closed->reason;

    return query_put_wider(catalog, PUT_HISTORY,
                           VALUES(INT(closed->serial), INT(finding->state), text_value(ranges),
                                  INT(finding->first_seen), INT(finding->last_verified),
                                  text_value(closed->path), text_value(reason), INT(closed->closed),
                                  int_or_null(closed->record), text_value(before),
                                  text_value(after), int_or_null(closed->sums.partial)),
                           HISTORY_ADDED);
}

int catalog_add_history(struct catalog *catalog, int64_t id, const struct finding *finding,
                        const struct ending *ending)
{
    AUTO_FREE char *own = NULL;
    struct closed_finding closed = {.finding = *finding,
                                    .path = (char *)ending->path,
                                    .reason = (char *)ending->reason,
                                    .closed = realtime_ns() / NS_PER_S,
                                    .record = id == ROOT_RECORD ? 0 : id,
                                    .sums = ending->sums};

    catalog_lock(catalog);
    if (!closed.path)
        closed.path = catalog_record_path(catalog, id, &own) ? "" : own;

    int err = query_number(catalog, "SELECT coalesce(max(serial), 0) + 1 FROM history", NO_VALUES,
                           &closed.serial);
    if (!err)
        err = put_closed(catalog, &closed);
    catalog_unlock(catalog);
    return err;
}

int catalog_close_finding(struct catalog *catalog, int64_t id, const struct ending *ending)
{
    struct finding finding;

    catalog_lock(catalog);
    int err = catalog_get_finding(catalog, id, &finding);
    if (err == -ECATALOG || (!err && !finding.state && ending->is_always_told)) {
        finding.state = STATE_UNVERIFIABLE;
        err = 0;
    }
    if (!err && finding.state != STATE_OK) {
        err = catalog_add_history(catalog, id, &finding, ending);
        if (!err)
            err = catalog_drop_finding(catalog, id);
    }
    catalog_unlock(catalog);
    ranges_clear(&finding.ranges);
    return err;
}

static int read_closed(void *context, const struct value *row, bool intact)
{
    struct closed_finding *closed = context;
    struct amendment sums = {.partial = row[11].number};

    if (!intact || row[0].number <= closed->serial || !row[5].data || !row[6].data ||
        decode_fixity(&row[9], &sums.before) || decode_fixity(&row[10], &sums.after) ||
        finding_from_row(&closed->finding, row, intact))
        return -ECATALOG;

    bool healed = closed->finding.state == STATE_HEALED;
    if (healed)
        snprintf(closed->finding.source, sizeof(closed->finding.source), "%s",
                 (const char *)row[6].data);
    closed->serial = row[0].number;
    closed->path = xstrdup(row[5].data);
    closed->reason = xstrdup(healed ? "healed" : row[6].data);
    closed->closed = row[7].number;
    closed->record = row[8].number;
    closed->sums = sums;
    return 0;
}

static void closed_clear(struct closed_finding *closed)
{
    ranges_clear(&closed->finding.ranges);
    free(closed->path);
    free(closed->reason);
}

int catalog_complete_history(struct catalog *catalog, int64_t id, const struct fixity *after)
{
    struct closed_finding closed = {0};

    catalog_lock(catalog);
    int err = query_rows(catalog, "SELECT * FROM history WHERE record = ? ORDER BY 1 DESC LIMIT 1",
                         VALUES(INT(id)), read_closed, &closed);
    if (!err && !closed.sums.after.has_size) {
        closed.sums.after = *after;
        err = put_closed(catalog, &closed);
    }
    catalog_unlock(catalog);
    closed_clear(&closed);
    return err == -ENOENT || err == -ECATALOG ? 0 : err;
}

int catalog_walk_history(struct catalog *catalog, history_visitor *visit, void *context)
{
    struct closed_finding closed = {0};
    int err;

    while (!(err = query_rows(catalog, "SELECT * FROM history WHERE serial > ? ORDER BY 1 LIMIT 1",
                              VALUES(INT(closed.serial)), read_closed, &closed))) {
        err = visit(context, &closed);
        closed_clear(&closed);
        if (err)
            return err;
    }
    return err == -ENOENT ? 0 : err;
}

int catalog_log_scrub(struct catalog *catalog, const struct logged_scrub *s)
{
    return query_put(catalog, PUT_LOGGED,
                     VALUES(INT(s->run.started), INT(s->run.ended), INT(s->run.complete),
                            INT(s->run.files), INT(s->run.bytes), text_value(s->path),
                            INT(s->is_selective), INT(s->is_deep), INT(s->findings), INT(s->healed),
                            INT(s->undigested)));
}

static int read_logged(void *context, const struct value *row, bool intact)
{
    struct logged_scrub *s = context;

    if (!intact || row[0].number <= s->run.started || !row[5].data)
        return -ECATALOG;
    *s = (struct logged_scrub){
        .run = {row[0].number, row[1].number, row[2].number, (uint64_t)row[3].number,
                (uint64_t)row[4].number},
        .path = xstrdup(row[5].data),
        .is_selective = row[6].number,
        .is_deep = row[7].number,
        .findings = (uint64_t)row[8].number,
        .healed = (uint64_t)row[9].number,
        .undigested = (uint64_t)row[10].number,
    };
    return 0;
}

int catalog_next_logged_scrub(struct catalog *catalog, struct logged_scrub *scrub)
{
    free(scrub->path);
    scrub->path = NULL;
    return query_rows(catalog, "SELECT * FROM scrub_log WHERE started > ? ORDER BY 1 LIMIT 1",
                      VALUES(INT(scrub->run.started)), read_logged, scrub);
}

int catalog_clear_history(struct catalog *catalog)
{
    int err = query_change(catalog, "DELETE FROM history", NO_VALUES);

    if (!err)
        err = catalog_clear_incidents(catalog);
    return err ? err : query_change(catalog, "DELETE FROM scrub_log", NO_VALUES);
}

int catalog_copy_history(struct catalog *from, struct catalog *to)
{
    int err =
        query_copy(from, "SELECT * FROM history", HISTORY_COLUMNS, HISTORY_ADDED, to, PUT_HISTORY);

    if (!err)
        err = catalog_copy_incidents(from, to);
    return err ? err
               : query_copy(from, "SELECT * FROM scrub_log", LOGGED_COLUMNS, 0, to, PUT_LOGGED);
}
