#include "fs/volume/upkeep/tender.h"

#include <string.h>

#include "common/thread.h"
#include "db/parity.h"
#include "fs/volume/content/heal.h"
#include "fs/volume/sources/parity.h"

#define QUIET (30 * NS_PER_S)

/* Between two rounds, so that files which fall due together are tended together. */
#define PAUSE (2 * NS_PER_S)

/* After a failure to store parity. Each further one doubles it. */
#define RETRY_MIN (60 * NS_PER_S)
#define RETRY_MAX (3600 * NS_PER_S)

/* While the mount is in use, the tender works for one part in this many of the time. */
#define YIELD_FACTOR 8
#define YIELD_MAX NS_PER_S

#define NEVER INT64_MAX

struct tender {
    const struct upkeep *upkeep;
    struct catalog *catalog;
    struct pipeline *served, *own;
    struct cancel cancel;

    pthread_mutex_t mutex;
    pthread_cond_t changed;
    pthread_t thread;
    bool started, woken, afresh;
    atomic_bool stopping;

    /* The thread's own. Times are of the real clock, as the catalog has them. */
    int64_t slept_until;
    int64_t retry_at, retry_after;
    uint64_t bytes_served;
    int64_t awake_since; /* by monotonic_ns() */
};

static bool is_stopping(void *tender)
{
    return ((struct tender *)tender)->stopping;
}

struct tender *tender_open(const struct upkeep *upkeep, struct pipeline *served)
{
    struct tender *tender = xcalloc(1, sizeof(*tender));

    *tender = (struct tender){upkeep, home_catalog(upkeep->home), served,
                              .cancel = {is_stopping, tender}, .mutex = PTHREAD_MUTEX_INITIALIZER};
    condition_init(&tender->changed);
    return tender;
}

static int64_t now_of(const struct tender *t)
{
    return MAX(realtime_ns(), t->slept_until);
}

/* Returns whether it has slept for all of that time. */
static bool sleep_for(struct tender *t, int64_t duration, bool until_woken)
{
    int64_t deadline = duration == NEVER ? NEVER : monotonic_ns() + duration;
    bool waits = duration > 0;

    pthread_mutex_lock(&t->mutex);
    while (waits && !t->stopping && !(until_woken && t->woken))
        waits = deadline == NEVER ? !pthread_cond_wait(&t->changed, &t->mutex)
                                  : condition_wait_until(&t->changed, &t->mutex, deadline);
    pthread_mutex_unlock(&t->mutex);
    t->awake_since = monotonic_ns();
    return !waits;
}

static int give_way(void *tender, struct range slice, void *data)
{
    struct tender *t = tender;
    struct pipeline_stats stats = pipeline_stats(t->served);
    uint64_t bytes = stats.cpu_bytes + stats.gpu_bytes;
    int64_t worked = monotonic_ns() - t->awake_since;

    (void)slice, (void)data;
    sleep_for(t, bytes == t->bytes_served ? 0 : MIN(worked * (YIELD_FACTOR - 1), YIELD_MAX), false);
    t->bytes_served = bytes;
    return 0;
}

/* ---- One file ---- */

static int open_record(struct tender *t, int64_t id, const char *path, struct handle **handle)
{
    struct open_options options = {OPEN_DAMAGED | OPEN_NOATIME, .pipeline = t->own,
                                   .cancel = t->cancel};
    AUTO_NODE struct node *node = NULL;
    struct inode inode;
    int err = bind_resolve(t->upkeep->binder, path, &node, &inode);

    if (!err)
        err = handle_open(t->upkeep->content, node, &options, handle);
    if (!err && file_id(handle_file(*handle)) != id) {
        handle_close(*handle);
        err = -ENOENT;
    }
    return err;
}

static int heal_if_damaged(struct tender *t, struct handle *handle, bool checks)
{
    struct finding healed = {0};

    if (checks && !handle_can_be_healed(handle, &t->cancel))
        return 0;

    int err =
        checks ? handle_verify_range(handle, (struct range){0, TO_THE_END}, &t->cancel, give_way, t)
               : 0;
    if (!err)
        err = handle_heal(handle, checks, &t->cancel, &healed);
    ranges_clear(&healed.ranges);
    return err;
}

static void note_failure(struct tender *t, const struct error *error)
{
    if (!t->retry_after)
        log_error("%s; some files have no parity until that is put right", error->text);
    t->retry_after = MIN(MAX(2 * t->retry_after, RETRY_MIN), RETRY_MAX);
    t->retry_at = now_of(t) + t->retry_after;
}

/* Making parity reads the file, and may find damage. If that is healed, the file is due again. */
static int tend_open(struct tender *t, struct handle *handle, bool asked_to_heal)
{
    struct error error;
    int err = asked_to_heal ? heal_if_damaged(t, handle, true) : 0;

    handle_begin_parity(handle, false);
    if (!err)
        err = handle_finish_parity(handle, &t->cancel, give_way, t, &error);
    if (err == -EUNSTORED)
        note_failure(t, &error);
    else if (!err)
        t->retry_after = 0;
    return err ? err : heal_if_damaged(t, handle, false);
}

static bool has_record(struct tender *t, int64_t id)
{
    int64_t found;
    int err = catalog_next_record(t->catalog, id - 1, &found);

    return err ? err != -ENOENT : found == id;
}

static bool has_moved(struct tender *t, int64_t id, const char *path)
{
    AUTO_FREE char *now = NULL;

    return path && !catalog_record_path(t->catalog, id, &now) && strcmp(now, path) != 0;
}

/* A file that cannot be reached is left for a scrub, which will say why. */
static void tend(struct tender *t, int64_t id, int64_t since)
{
    AUTO_FREE char *path = NULL;
    struct handle *handle;
    int err = catalog_record_path(t->catalog, id, &path);

    if (!err)
        err = open_record(t, id, path, &handle);
    if (!err) {
        err = tend_open(t, handle, since == 0);
        handle_close(handle);
    }
    if (err == -EMOVING || (err && has_moved(t, id, path)))
        catalog_put_due(t->catalog, id, realtime_ns());
    else if ((err && err != -EUNSTORED && err != -ECANCELED) || !home_parity(t->upkeep->home))
        catalog_delete_due(t->catalog, id);
    journal_request(t->upkeep->journal);
}

/* ---- Rounds ---- */

/*
 * The changes whose files must wait. One in the future is from before the clock was set back. After
 * a failure all must, but for those with no time, which are mostly deletions.
 */
static struct range too_recent(const struct tender *t)
{
    int64_t now = now_of(t);

    return now < t->retry_at ? (struct range){0, NEVER}
                             : (struct range){(uint64_t)(now - QUIET), (uint64_t)(now + QUIET)};
}

/* Returns when the next is due. */
static int64_t run_round(struct tender *t)
{
    struct sources *sources = t->upkeep->sources;
    int64_t id = 0, since, earliest;

    while (!t->stopping && !catalog_next_due(t->catalog, id, too_recent(t), &id, &since)) {
        if (now_of(t) >= t->retry_at && has_record(t, id))
            tend(t, id, since);
        if (!has_record(t, id) && !parity_abandon(sources, id)) {
            journal_request(t->upkeep->journal);
            t->retry_at = 0; /* that may have made room */
        }
    }
    parity_tidy(sources, false, &t->cancel);
    return catalog_earliest_due(t->catalog, &earliest) ? NEVER : MAX(earliest + QUIET, t->retry_at);
}

static void *run(void *tender)
{
    struct tender *t = tender;

    parity_recover(t->upkeep->sources);
    while (!t->stopping && !home_failure(t->upkeep->home)) {
        pthread_mutex_lock(&t->mutex);
        t->retry_at = t->afresh ? 0 : t->retry_at;
        t->woken = t->afresh = false;
        pthread_mutex_unlock(&t->mutex);

        int64_t next = run_round(t);
        sleep_for(t, PAUSE, false);

        /* A sleep that has run out is believed, whatever has been done to the clock meanwhile. */
        bool ran_out = sleep_for(t, next == NEVER ? NEVER : next - realtime_ns(), true);
        t->slept_until = ran_out ? next : 0;
    }
    return NULL;
}

void tender_wake(struct tender *t, bool afresh)
{
    struct home *home = t->upkeep->home;
    struct error error;

    if (home_is_scratch(home) || (!home_parity(home) && home_heal_mode(home) == HEAL_NO))
        return;
    pthread_mutex_lock(&t->mutex);
    if (!t->own && !t->stopping)
        pipeline_open(&(struct pipeline_config){ENGINE_CPU, 1}, &t->own, &error);
    if (t->own && !t->started && !t->stopping)
        t->started = !thread_start(&t->thread, run, t);
    t->woken = true;
    t->afresh |= afresh;
    pthread_cond_broadcast(&t->changed);
    pthread_mutex_unlock(&t->mutex);
}

void tender_stop(struct tender *t)
{
    pthread_mutex_lock(&t->mutex);
    t->stopping = true;
    pthread_cond_broadcast(&t->changed);
    pthread_mutex_unlock(&t->mutex);
    if (t->started)
        pthread_join(t->thread, NULL);
}

void tender_close(struct tender *t)
{
    if (t->own)
        pipeline_close(t->own);
    free(t);
}
