/*
 * Before format 5 nothing noted the disk. So while the table is empty, the history and the open
 * findings stand in for it, as damage on no known disk; and its first row brings those in with it.
 */
#include "db/incidents.h"

#include "db/query.h"

#define PUT_INCIDENTS "REPLACE INTO incident VALUES (?, ?, ?, ?, ?, ?, ?)"
#define INCIDENT_COLUMNS 6

/* Two disks that were damaged every day would take five years to fill it. */
#define MAX_ROWS 4096

/* A finding can have several rows, as when it was healed in part. They share its `first_seen`. */
#define FROM_HISTORY                                                                         \
    "SELECT first_seen / ?4, '', '', count(*), sum(healed), max(first_seen) FROM ("          \
    "  SELECT first_seen, min(state = ?3) AS healed FROM ("                                  \
    "    SELECT coalesce(record, path) AS file, first_seen, state FROM history"              \
    "    UNION ALL SELECT record, first_seen, state FROM finding)"                           \
    "  WHERE state IN (?1, ?2, ?3) AND first_seen > 0 GROUP BY file, first_seen) GROUP BY 1" \
    "  ORDER BY 1"

struct walk {
    incidents_visitor *visit;
    void *context;
    bool damaged;
};

static struct incidents from_row(const struct value *row)
{
    return (struct incidents){
        row[0].number,           row[1].data ? row[1].data : "", row[2].data ? row[2].data : "",
        (uint64_t)row[3].number, (uint64_t)row[4].number,        row[5].number};
}

static int visit_stored(void *context, const struct value *row, bool intact)
{
    struct walk *walk = context;
    struct incidents incidents = from_row(row);

    if (intact)
        walk->visit(walk->context, &incidents);
    walk->damaged |= !intact;
    return 0;
}

static int visit_derived(void *walk, const struct value *row, bool intact)
{
    (void)intact; /* a sum has no check value */
    return visit_stored(walk, row, true);
}

static bool is_empty(struct catalog *catalog)
{
    int64_t any;

    return query_number(catalog, "SELECT day FROM incident LIMIT 1", NO_VALUES, &any) == -ENOENT;
}

int catalog_walk_incidents(struct catalog *catalog, incidents_visitor *visit, void *context)
{
    struct walk walk = {visit, context};

    catalog_lock(catalog);
    int err = is_empty(catalog) ? query_rows(catalog, FROM_HISTORY,
                                             VALUES(INT(STATE_CORRUPT), INT(STATE_UNREADABLE),
                                                    INT(STATE_HEALED), INT(SECONDS_PER_DAY)),
                                             visit_derived, &walk)
                                : query_rows(catalog, "SELECT * FROM incident ORDER BY day",
                                             NO_VALUES, visit_stored, &walk);
    catalog_unlock(catalog);
    return err && err != -ENOENT ? err : walk.damaged ? -ECATALOG : 0;
}

static int put(struct catalog *catalog, const struct incidents *row)
{
    return query_put(catalog, PUT_INCIDENTS,
                     VALUES(INT(row->day), text_value(row->disk), text_value(row->device),
                            INT(row->found), INT(row->healed), INT(row->latest)));
}

struct earlier {
    struct incidents *days;
    size_t count;
};

static void keep_earlier(void *context, const struct incidents *row)
{
    struct earlier *earlier = context;

    earlier->days = xrealloc(earlier->days, earlier->count + 1, sizeof(*row));
    earlier->days[earlier->count++] =
        (struct incidents){row->day, "", "", row->found, row->healed, row->latest};
}

static int take_in_history(struct catalog *catalog)
{
    struct earlier earlier = {0};
    int err = 0;

    if (is_empty(catalog)) /* a damaged history must not keep new incidents out */
        catalog_walk_incidents(catalog, keep_earlier, &earlier);
    for (size_t i = 0; i < earlier.count && !err; i++)
        err = put(catalog, &earlier.days[i]);
    free(earlier.days);
    return err;
}

/* The caller frees its names. */
static int read_one(void *context, const struct value *row, bool intact)
{
    struct incidents *incidents = context;

    if (!intact)
        return -ECATALOG;
    *incidents = from_row(row);
    incidents->disk = xstrdup(incidents->disk);
    incidents->device = xstrdup(incidents->device);
    return 0;
}

static void free_names(const struct incidents *row)
{
    free((char *)row->disk);
    free((char *)row->device);
}

static int drop_oldest(struct catalog *catalog)
{
    return query_change(catalog,
                        "DELETE FROM incident WHERE day <= "
                        "(SELECT day FROM incident ORDER BY day DESC LIMIT 1 OFFSET ?)",
                        VALUES(INT(MAX_ROWS)));
}

int catalog_add_incident(struct catalog *catalog, const char *disk, const char *device)
{
    int64_t now = realtime_ns() / NS_PER_S, day = now / SECONDS_PER_DAY;
    struct incidents old = {0};

    catalog_lock(catalog);
    int err = take_in_history(catalog);
    if (!err) /* a row that is damaged starts again */
        query_rows(catalog, "SELECT * FROM incident WHERE day = ? AND disk = ?",
                   VALUES(INT(day), text_value(disk)), read_one, &old);
    if (!err)
        err = put(catalog, &(struct incidents){day, disk, device, old.found + 1, old.healed, now});
    if (!err && !old.found)
        err = drop_oldest(catalog);
    catalog_unlock(catalog);
    free_names(&old);
    return err;
}

/* It is credited to another disk if a mover has taken the file since. */
int catalog_heal_incident(struct catalog *catalog, const char *disk, int64_t since)
{
    struct incidents row = {0};

    catalog_lock(catalog);
    int err = query_rows(catalog,
                         "SELECT * FROM incident WHERE day >= ? AND healed < found "
                         "ORDER BY day, disk = ? DESC LIMIT 1",
                         VALUES(INT(since / SECONDS_PER_DAY), text_value(disk)), read_one, &row);
    row.healed++;
    if (!err)
        err = put(catalog, &row);
    catalog_unlock(catalog);
    free_names(&row);
    return err == -ENOENT ? 0 : err;
}

int catalog_clear_incidents(struct catalog *catalog)
{
    return query_change(catalog, "DELETE FROM incident", NO_VALUES);
}

int catalog_copy_incidents(struct catalog *from, struct catalog *to)
{
    return query_copy(from, "SELECT * FROM incident", INCIDENT_COLUMNS, 0, to, PUT_INCIDENTS);
}
