/*
 * Two catalogs are joined by merging: each directory's entries come from the index in the same
 * order on both sides. What is left over is matched by content, in db/strays.c.
 */

#include "common/path.h"
#include "db/strays.h"
#include "fs/jobs/copies/copies.h"

enum result {
    SAME,
    DIFFERENT,
    MOVED,
    ONLY_A,
    ONLY_B,
    UNKNOWN,
    RESULT_COUNT
};

static const char *const result_names[RESULT_COUNT] = {"same",   "different", "moved",
                                                       "only_a", "only_b",    "unknown"};

struct diffing {
    const struct diff_side *sides;
    const struct sink *sink;
    bool verbose, has_findings[2];
    enum side side; /* that a one-sided walk is on */
    uint64_t counts[RESULT_COUNT];
};

struct facts {
    enum state state; /* a finding's, unverifiable, or ok */
    uint64_t size;
    struct known_sums sums;
    struct checksums digests;
};

/* Counts a result. Returns its event, or NULL if it is not to be shown. */
static json_object *count(struct diffing *d, enum result result, const char *path)
{
    d->counts[result]++;
    if (result == SAME && !d->verbose)
        return NULL;

    json_object *event = event_new("diff", path);
    json_set_text(event, "result", result_names[result]);
    return event;
}

static int stopped(const struct diffing *d)
{
    return d->sink->cancelled(d->sink->context) ? -ECANCELED : 0;
}

static int get_facts(const struct diffing *d, enum side side, const struct entry *entry,
                     struct facts *facts)
{
    struct catalog *catalog = d->sides[side].catalog;
    struct finding finding = {STATE_OK};
    struct record record = {0};
    int err = entry->damaged ? -ECATALOG : catalog_get_record(catalog, entry->id, &record);

    if (!err && d->has_findings[side])
        err = catalog_get_finding(catalog, entry->id, &finding);
    *facts = err ? (struct facts){STATE_UNVERIFIABLE}
                 : (struct facts){finding.state, record.stamp.size, record.total, record.digests};
    ranges_clear(&record.blank);
    ranges_clear(&finding.ranges);
    return err == -ECATALOG ? 0 : err;
}

/* A file with a finding does not hold what its sums say, so it is no other's partner. */
static int add_stray(struct diffing *d, enum side side, const char *path, const struct facts *facts)
{
    if (facts->state == STATE_MISSING)
        return 0;
    if (facts->state == STATE_UNVERIFIABLE) {
        sink_emit(d->sink, count(d, UNKNOWN, path));
        return 0;
    }
    return strays_add(d->sides[SIDE_A].catalog, side, path, facts->size,
                      facts->state ? &(struct known_sums){0} : &facts->sums);
}

static enum result judge(const struct facts *a, const struct facts *b)
{
    if (a->state == STATE_UNVERIFIABLE || b->state == STATE_UNVERIFIABLE)
        return UNKNOWN;
    if (a->state || b->state || a->size != b->size || known_differ(&a->sums, &b->sums) ||
        checksums_differ(&a->digests, &b->digests))
        return DIFFERENT;
    return a->sums.known && b->sums.known ? SAME : UNKNOWN;
}

static int compare_files(struct diffing *d, const struct entry entries[static 2], const char *path)
{
    struct facts a, b;
    int err = get_facts(d, SIDE_A, &entries[SIDE_A], &a);

    if (err || (err = get_facts(d, SIDE_B, &entries[SIDE_B], &b)))
        return err;
    if (a.state == STATE_MISSING || b.state == STATE_MISSING)
        return (err = add_stray(d, SIDE_A, path, &a)) ? err : add_stray(d, SIDE_B, path, &b);

    json_object *event = count(d, judge(&a, &b), path);
    if (a.state)
        json_set_text(event, "state_a", state_name(a.state));
    if (b.state)
        json_set_text(event, "state_b", state_name(b.state));
    if (event)
        sink_emit(d->sink, event);
    return 0;
}

static int visit_one_sided(void *context, const struct entry *entry, const char *path)
{
    struct diffing *d = context;
    struct facts facts;
    int err = stopped(d);

    if (err || (entry->is_dir && !entry->damaged) || (err = get_facts(d, d->side, entry, &facts)))
        return err;
    return add_stray(d, d->side, path, &facts);
}

static int walk_one_side(struct diffing *d, enum side side, const struct entry *entry,
                         const char *path)
{
    d->side = side;
    return entry->is_dir && !entry->damaged
               ? catalog_walk_below(d->sides[side].catalog, entry->id, path, visit_one_sided, d)
               : visit_one_sided(d, entry, path);
}

/* As the index has them: a directory sorts as if a slash followed its name. */
static int order(const struct entry *a, const struct entry *b)
{
    size_t i = 0;

    while (a->name[i] && a->name[i] == b->name[i])
        i++;
    return (a->name[i] ? (uint8_t)a->name[i] : a->is_dir * '/') -
           (b->name[i] ? (uint8_t)b->name[i] : b->is_dir * '/');
}

static int compare(struct diffing *d, const struct entry entries[static 2], const char *path);

static int merge(struct diffing *d, const struct entry dirs[static 2], const char *path)
{
    AUTO_FREE struct entry *next = xcalloc(2, sizeof(*next));
    bool ended[2] = {false, false};
    int err = 0;

    for (int lead = 0; !err;) { /* below 0 if A's entry came first, and above if B's did */
        for (enum side side = SIDE_A; side <= SIDE_B && !err; side++)
            if (side == SIDE_A ? lead <= 0 : lead >= 0) {
                err = catalog_next_child(d->sides[side].catalog, dirs[side].id, &next[side]);
                err = (ended[side] = err == -ENOENT) ? 0 : err;
            }
        if (err || (ended[SIDE_A] && ended[SIDE_B]))
            break;

        lead = ended[SIDE_A] ? 1 : ended[SIDE_B] ? -1 : order(&next[SIDE_A], &next[SIDE_B]);
        enum side first = lead > 0 ? SIDE_B : SIDE_A;
        AUTO_FREE char *below = path_join(path, next[first].name);
        err = lead ? walk_one_side(d, first, &next[first], below) : compare(d, next, below);
    }
    return err;
}

static int compare(struct diffing *d, const struct entry entries[static 2], const char *path)
{
    if (stopped(d))
        return -ECANCELED;
    if (!entries[SIDE_A].is_dir)
        return compare_files(d, entries, path);
    if (!entries[SIDE_A].damaged && !entries[SIDE_B].damaged)
        return merge(d, entries, path);
    sink_emit(d->sink, count(d, UNKNOWN, path));
    return 0;
}

static int report_stray(void *context, const char *in_a, const char *in_b)
{
    struct diffing *d = context;
    json_object *event = count(d, !in_a ? ONLY_B : !in_b ? ONLY_A : MOVED, in_a ? in_a : in_b);

    if (in_a && in_b)
        json_set_name(event, "to", in_b);
    sink_emit(d->sink, event);
    return stopped(d);
}

static bool find_top(struct diffing *d, enum side side, struct entry *entry)
{
    const struct diff_side *s = &d->sides[side];
    int64_t id;
    int err = catalog_find_path(s->catalog, s->path, true, entry);

    if (err == -ENOENT)
        err = catalog_find_path(s->catalog, s->path, false, entry);
    if (err)
        log_error("%s: %s", quoted(s->label),
                  err == -ENOENT ? "is not in the catalog; if it exists, run crcfs-verify on it"
                                 : error_text(err));
    d->has_findings[side] = catalog_next_finding(s->catalog, 0, &id) != -ENOENT;
    return !err;
}

static int summarize(struct diffing *d)
{
    json_object *summary = event_new("summary", NULL);
    uint64_t total = 0;

    for (enum result result = 0; result < RESULT_COUNT; result++) {
        json_set_int(summary, result_names[result], (int64_t)d->counts[result]);
        total += d->counts[result];
    }
    sink_emit(d->sink, summary);
    if (!total)
        log_error("neither has a recorded file, so nothing was compared");
    if (d->counts[UNKNOWN])
        log_error("some files have no sum yet, or a damaged record; run crcfs-verify on both");
    return (total > d->counts[SAME] + d->counts[UNKNOWN] ? JOB_FINDINGS : 0) |
           (!total || d->counts[UNKNOWN] ? JOB_TROUBLE : 0);
}

int diff_copies(const struct diff_side sides[static 2], bool verbose, const struct sink *sink)
{
    struct diffing d = {sides, sink, verbose};
    struct entry tops[2];

    if (!find_top(&d, SIDE_A, &tops[SIDE_A]) || !find_top(&d, SIDE_B, &tops[SIDE_B]))
        return JOB_TROUBLE;
    if (tops[SIDE_A].is_dir != tops[SIDE_B].is_dir) {
        log_error("%s and %s: only one is a directory; name two directories, or two files",
                  quoted(sides[SIDE_A].label), quoted(sides[SIDE_B].label));
        return JOB_TROUBLE;
    }

    int err = strays_begin(sides[SIDE_A].catalog);
    if (!err)
        err = compare(&d, tops, tops[SIDE_A].is_dir ? "" : tops[SIDE_A].name);
    if (!err)
        err = strays_match(sides[SIDE_A].catalog, report_stray, &d);
    if (err)
        log_error("the comparison did not reach its end: %s", error_text(err));
    return err ? JOB_TROUBLE : summarize(&d);
}
