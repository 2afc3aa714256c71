/*
 * A scrub that draws a progress bar has counted its bytes. Any other is spared that walk of the
 * tree, so whoever asks must work out its total, by the first of these that gives one:
 *
 *  1. The catalog, if that had every file at the last scrub, and this one has met no new file.
 *  2. A walk of the tree, if that takes no more than a moment.
 *  3. The space in use on the disks, if the scrub is of all that they hold.
 */
#include "fs/jobs/scrub/progress.h"

#include "common/path.h"
#include "fs/jobs/scrub/queue.h"
#include "fs/jobs/scrub/tally.h"
#include "fs/jobs/walker.h"
#include "fs/volume/health.h"

#define WALK_MAX (2 * NS_PER_S)

/* A copy of what a scrub has posted, which may end at any time. */
struct glimpse {
    struct glimpse *next;
    struct job job; /* with its request and paths, and no listener */
    int64_t started, reading_since, due_before;
    uint64_t files, bytes, total;
    bool counted;
};

struct looking {
    struct job *job;
    const char *path;
    struct sink silence;
    struct glimpse *first, **end;
};

static void ignore_event(void *context, json_object *event)
{
    (void)context, (void)event;
}

static bool is_cancelled(void *job)
{
    return job_cancelled(job);
}

static bool concerns(const struct job *scrub, const char *path)
{
    for (size_t i = 0; i < scrub->path_count; i++)
        if (path_below(scrub->paths[i], path))
            return true;
    return job_includes(scrub, path);
}

static void take_glimpse(void *context, struct posting *posting)
{
    struct looking *looking = context;
    const struct tally *tally = container_of(posting, struct tally, posting);
    const struct job *scrub = tally->job;

    if (!concerns(scrub, looking->path))
        return;

    struct glimpse *seen = *looking->end = xcalloc(1, sizeof(*seen));
    looking->end = &seen->next;
    seen->job = (struct job){.volume = scrub->volume,
                             .paths = xcalloc(scrub->path_count, sizeof(char *)),
                             .path_count = scrub->path_count,
                             .top = xstrdup(scrub->top),
                             .top_name = xstrdup(scrub->top_name),
                             .sink = &looking->silence,
                             .cancel = looking->job->cancel,
                             .emitting = PTHREAD_MUTEX_INITIALIZER};
    for (size_t i = 0; i < scrub->path_count; i++)
        seen->job.paths[i] = xstrdup(scrub->paths[i]);
    json_object_deep_copy(scrub->request, &seen->job.request, NULL);
    seen->started = tally->started;
    seen->reading_since = tally->reading_since;
    seen->counted = seen->reading_since && (tally->progress || tally->sharded);
    seen->total = tally->total_bytes;
    seen->files = tally->files;
    seen->bytes = tally->bytes;
}

static void free_glimpse(struct glimpse *seen)
{
    for (size_t i = 0; i < seen->job.path_count; i++)
        free(seen->job.paths[i]);
    free(seen->job.paths);
    free(seen->job.top);
    free(seen->job.top_name);
    json_object_put(seen->job.request);
    free(seen);
}

/* ---- The total ---- */

/* Whether the scrub has taken this file or will. It may take more: those changed outside. */
static bool is_taken(const struct glimpse *seen, const struct file_status *status)
{
    return status->attempted == seen->started || status->unfinished ||
           queue_has_waited(status, seen->due_before);
}

static int add_recorded(void *context, const struct entry *entry, const char *path)
{
    struct glimpse *seen = context;
    struct volume *volume = seen->job.volume;
    struct file_status status;

    if (entry->is_dir || entry_action(volume, entry, path) == ACTION_IGNORE ||
        entry_status(volume, entry, &status))
        return 0;
    if (status.state != STATE_MISSING && is_taken(seen, &status) &&
        entry_is_first_name(volume, entry))
        seen->total += status.size;
    ranges_clear(&status.finding.ranges);
    if (status.attempted == seen->started && status.recorded >= seen->started / US_PER_S)
        return -ESTALE; /* the scrub has found it, and may find more */
    return cancel_check(&seen->job.cancel);
}

static bool total_from_catalog(struct glimpse *seen)
{
    struct job *job = &seen->job;
    struct round round;

    seen->total = 0;
    if (json_array(job->request, "exclude") || json_flag(job->request, "findings"))
        return false;
    for (size_t i = 0; i < job->path_count; i++)
        if (volume_last_round(job->volume, job->paths[i], &round) || round.unrecorded ||
            volume_walk(job->volume, job->paths[i], add_recorded, seen))
            return false;
    return seen->total >= seen->bytes;
}

static uint64_t share_of(const struct glimpse *seen, const struct found_file *found)
{
    AUTO_NODE struct node *node = NULL;
    struct file_status status = {0};
    struct entry entry;
    struct inode inode;

    if (!volume_find(seen->job.volume, found->path, false, &entry))
        entry_status(seen->job.volume, &entry, &status);
    ranges_clear(&status.finding.ranges);
    if (!is_taken(seen, &status) || node_lookup(found->place.dir, found->place.name, &node, &inode))
        return 0;
    return (uint64_t)inode.st.st_size / MAX(inode.st.st_nlink, 1);
}

static bool total_from_tree(struct glimpse *seen)
{
    struct walker *walker = walker_open(&seen->job, true);
    int64_t deadline = monotonic_ns() + WALK_MAX;
    struct found_file found;
    bool more;

    seen->total = 0;
    do {
        more = walker_next(walker, &found);
        seen->total += more ? share_of(seen, &found) : 0;
        found_file_clear(&found);
    } while (more && monotonic_ns() < deadline);
    walker_close(walker);
    seen->total = MAX(seen->total, seen->bytes);
    return !more;
}

static bool total_from_disks(struct glimpse *seen)
{
    struct job *job = &seen->job;

    seen->total = volume_used_bytes(job->volume);
    return seen->total > seen->bytes && job_includes(job, "") &&
           !json_flag(job->request, "findings");
}

static bool find_total(struct glimpse *seen)
{
    uint64_t budget = (uint64_t)json_int(seen->job.request, "max_bytes");
    bool found = seen->counted || total_from_catalog(seen) || total_from_tree(seen) ||
                 total_from_disks(seen);

    if (budget && (!found || budget < seen->total))
        seen->total = budget;
    seen->total = MAX(seen->total, seen->bytes);
    return found || budget;
}

/* ---- The time ---- */

/* A negative value is one that is not known. */
static void set_if_known(json_object *object, const char *key, double value)
{
    json_object_object_add(object, key, value < 0 ? NULL : json_object_new_int64((int64_t)value));
}

static double bytes_per_second(const struct glimpse *seen)
{
    double limit = (double)json_int(seen->job.request, "rate");
    double seconds = (double)MAX(monotonic_ns() - seen->reading_since, 1) / NS_PER_S;
    double rate = (double)seen->bytes / seconds;

    return limit > 0 ? MIN(rate, limit) : rate; /* its first slice waits for nothing */
}

static json_object *describe(struct glimpse *seen)
{
    json_object *object = json_object_new_object();
    double rate = bytes_per_second(seen), left = -1, done = -1;
    double allowed = (double)json_int(seen->job.request, "max_time");
    double elapsed = (double)MAX(realtime_ns() / NS_PER_US - seen->started, 0) / US_PER_S;
    bool has_total = find_total(seen);

    if (has_total)
        done = (double)seen->bytes / (double)MAX(seen->total, 1);
    if (has_total && rate >= 1)
        left = (double)(seen->total - seen->bytes) / rate;
    if (allowed > 0 && (left < 0 || allowed - elapsed < left)) {
        left = MAX(allowed - elapsed, 0);
        done = MAX(done, elapsed / allowed);
    }

    json_set_time(object, "started", seen->started / US_PER_S);
    json_set_int(object, "files", (int64_t)seen->files);
    json_set_int(object, "bytes", (int64_t)seen->bytes);
    json_set_int(object, "bytes_per_second", (int64_t)rate);
    set_if_known(object, "total_bytes", has_total ? (double)MIN(seen->total, INT64_MAX / 2) : -1);
    json_set_bool(object, "estimated", !seen->counted);
    set_if_known(object, "percent", MIN(done * 100, 99));
    set_if_known(object, "seconds_left", MIN(left, INT32_MAX));
    return object;
}

json_object *scrubs_in_progress(struct job *job, const char *path)
{
    struct looking looking = {job, path, {ignore_event, is_cancelled, job}};
    json_object *list = json_object_new_array();

    looking.end = &looking.first;
    board_each(volume_scrubs(job->volume), take_glimpse, &looking);
    for (struct glimpse *seen = looking.first, *next; seen; seen = next) {
        next = seen->next;
        seen->due_before = queue_due_before(&seen->job, seen->started);
        json_object_array_add(list, describe(seen));
        free_glimpse(seen);
    }
    return list;
}
