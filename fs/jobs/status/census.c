#include "fs/jobs/status/census.h"

/* How many files with findings are named. */
#define NAMED_MAX 5

/* A verification that is further ahead than this was timed by a wrong clock. */
#define CLOCK_SLACK 3600

/* Files are grouped by the first of these that their last verification is within; 0 holds any. */
static const int age_limits[] = {1, 7, 30, 90, 0};

static const enum state gravest_first[] = {STATE_CORRUPT, STATE_UNREADABLE, STATE_MISSING,
                                           STATE_MODIFIED};

struct share {
    uint64_t files, bytes;
};

struct count {
    struct job *job;
    int64_t now;
    struct share all, summed, verified, ignored;

    /* Each file is in one of these three. */
    struct share by_age[ARRAY_SIZE(age_limits)], unverified, with_finding;

    struct share with_parity, noparity;
    uint64_t parity_bytes, without_parity, scrubbed_without_parity, without_digests;
    uint64_t states[STATE_COUNT], mendable, maybe_edited, unverifiable, visited;
    json_object *named[STATE_COUNT];
    int64_t oldest_verified, waiting_since;
    struct coverage_memo memo;
};

static void add(struct share *share, const struct file_status *status)
{
    share->files++;
    share->bytes += status->size;
}

/* Of two times, where 0 is none. */
static int64_t earlier(int64_t a, int64_t b)
{
    return a && b ? MIN(a, b) : MAX(a, b);
}

static void count_finding(struct count *count, const char *path, const struct file_status *status)
{
    json_object **named = &count->named[status->state];
    bool maybe_edited = status->state == STATE_CORRUPT && !status->pristine;

    count->maybe_edited += maybe_edited;
    add(&count->with_finding, status);
    count->mendable += status->finding.mendable;
    if (count->states[status->state]++ >= NAMED_MAX)
        return;

    json_object *file = json_object_new_object();
    json_set_name(file, "path", path);
    json_set_text(file, "state", state_name(status->state));
    json_set_time(file, "first_seen", status->finding.first_seen);
    json_set_bool(file, "mendable", status->finding.mendable);
    json_set_bool(file, "maybe_edited", maybe_edited);
    *named = *named ? *named : json_object_new_array();
    json_object_array_add(*named, file);
}

static void count_age(struct count *count, const struct file_status *status)
{
    int64_t age = count->now - status->verified;
    size_t group = 0;

    while (age_limits[group] && age > age_limits[group] * SECONDS_PER_DAY)
        group++;

    bool is_verified = status->verified && age >= -CLOCK_SLACK && !status->touched;
    add(is_verified ? &count->by_age[group] : &count->unverified, status);
    count->waiting_since =
        earlier(count->waiting_since, status->verified ? status->verified : status->changed);
}

static void count_parity(struct count *count, const struct entry *entry,
                         const struct file_status *status, const struct coverage *coverage,
                         bool is_wanted)
{
    if (!is_wanted)
        add(&count->noparity, status);
    else if (coverage->complete)
        add(&count->with_parity, status);
    else
        count->without_parity++;

    /* Any other file is new or newly written, and gets its parity without a scrub of the rest. */
    count->scrubbed_without_parity += is_wanted && !coverage->complete &&
                                      !state_is_finding(status->state) &&
                                      status->verified >= status->changed;
    if (coverage->bytes && entry_is_first_name(count->job->volume, entry))
        count->parity_bytes += coverage->bytes;
}

static void count_file(struct count *count, const struct entry *entry, const char *path,
                       const struct file_status *status, const struct coverage *coverage)
{
    struct volume *volume = count->job->volume;
    enum action action = entry_action(volume, entry, path);

    if (action == ACTION_IGNORE && !state_is_finding(status->state)) { /* no rule ends a finding */
        add(&count->ignored, status);
        return;
    }
    add(&count->all, status);
    if (status->summed)
        add(&count->summed, status);
    if (status->verified)
        add(&count->verified, status);
    count->oldest_verified = earlier(count->oldest_verified, status->verified);
    count->without_digests += (volume_info(volume).digests & ~status->sums.known) != 0;
    count_parity(count, entry, status, coverage, action != ACTION_NOPARITY);
    if (state_is_finding(status->state))
        count_finding(count, path, status);
    else
        count_age(count, status);
}

static int count_entry(void *context, const struct entry *entry, const char *path)
{
    struct count *count = context;
    struct file_status status;
    struct coverage coverage;
    int err = entry->damaged ? -ECATALOG
              : entry->is_dir
                  ? -EISDIR
                  : entry_survey(count->job->volume, entry, &status, &count->memo, &coverage);

    count->unverifiable += err == -ECATALOG;
    if (err)
        return err == -ECATALOG || err == -EISDIR || err == -ENOENT ? 0 : err;
    count_file(count, entry, path, &status, &coverage);
    ranges_clear(&status.finding.ranges);
    return ++count->visited % 1024 == 0 && job_cancelled(count->job) ? -ECANCELED : 0;
}

static void set_share(json_object *object, const char *prefix, struct share share)
{
    AUTO_FREE char *files = xasprintf("%sfiles", prefix);
    AUTO_FREE char *bytes = xasprintf("%sbytes", prefix);

    json_set_int(object, files, (int64_t)share.files);
    json_set_int(object, bytes, (int64_t)share.bytes);
}

static json_object *ages_json(const struct count *count)
{
    json_object *list = json_object_new_array();

    for (size_t i = 0; i < ARRAY_SIZE(age_limits); i++) {
        json_object *group = json_object_new_object();
        json_object_object_add(group, "within_days",
                               age_limits[i] ? json_object_new_int(age_limits[i]) : NULL);
        set_share(group, "", count->by_age[i]);
        json_object_array_add(list, group);
    }
    return list;
}

static void add_findings(json_object *event, const struct count *count)
{
    json_object *states = json_object_new_object(), *named = json_object_new_array();

    for (size_t i = 0; i < ARRAY_SIZE(gravest_first); i++) {
        enum state state = gravest_first[i];
        json_object *files = count->named[state];
        json_set_int(states, state_name(state), (int64_t)count->states[state]);
        for (size_t n = 0; n < json_length(files) && json_length(named) < NAMED_MAX; n++)
            json_object_array_add(named, json_object_get(json_object_array_get_idx(files, n)));
    }
    json_set_int(event, "findings", (int64_t)count->with_finding.files);
    json_set_int(event, "findings_bytes", (int64_t)count->with_finding.bytes);
    json_object_object_add(event, "findings_by_state", states);
    json_set_int(event, "mendable", (int64_t)count->mendable);
    json_set_int(event, "maybe_edited", (int64_t)count->maybe_edited);
    json_object_object_add(event, "first_findings", named);
    json_set_int(event, "unverifiable", (int64_t)count->unverifiable);
}

static void add_coverage(json_object *event, const struct count *count, int64_t longest_wait)
{
    set_share(event, "", count->all);
    set_share(event, "summed_", count->summed);
    set_share(event, "verified_", count->verified);
    json_object_object_add(event, "verified_by_age", ages_json(count));
    set_share(event, "unverified_", count->unverified);
    set_share(event, "ignored_", count->ignored);
    json_set_time(event, "oldest_verified", count->oldest_verified);
    json_set_int(event, "longest_wait", longest_wait);
    json_set_int(event, "parity_bytes", (int64_t)count->parity_bytes);
    set_share(event, "with_parity_", count->with_parity);
    set_share(event, "noparity_", count->noparity);
    json_set_int(event, "files_without_parity", (int64_t)count->without_parity);
    json_set_int(event, "scrubbed_without_parity", (int64_t)count->scrubbed_without_parity);
    json_set_int(event, "files_without_digests", (int64_t)count->without_digests);
}

int census_take(struct job *job, const char *path, json_object *event, struct census *census)
{
    struct count count = {job, realtime_ns() / NS_PER_S};
    int err = volume_walk(job->volume, path, count_entry, &count);

    *census = (struct census){count.all.files + count.ignored.files, count.with_finding.files,
                              count.unverifiable,
                              count.waiting_since ? MAX(count.now - count.waiting_since, 0) : 0};
    add_coverage(event, &count, census->longest_wait);
    add_findings(event, &count);
    for (enum state state = 0; state < STATE_COUNT; state++)
        json_object_put(count.named[state]);
    return err == -ENOENT ? 0 : err;
}
