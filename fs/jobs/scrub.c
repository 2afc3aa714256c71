/*
 * The scrub: checks every file, then looks for missing ones, then lists the findings not yet told.
 *
 * Request: "engine", "threads", "cached", "verbose" (an event for `ok` files too), "progress".
 * Events: "file", "progress", and a "summary" last.
 *
 * The readers are all alike. Each takes the next file from the walker, unless another has a large
 * one open: then it helps with that, a slice at a time, so the disk's queue stays full either way.
 */
#include <unistd.h>

#include "common/thread.h"
#include "fs/jobs/walker.h"

#define PROGRESS_INTERVAL (100 * NS_PER_MS)
#define MAX_READERS 32

struct target {
    struct target *next; /* in scrub.shared */
    struct found_file found;
    struct handle *handle;
    struct file_status before;

    /* Guarded by scrub.mutex. */
    uint64_t offset; /* of the first slice that no reader has taken */
    unsigned readers;
    bool exhausted;
    int error;
};

struct scrub {
    struct job *job;
    struct pipeline *pipeline;
    unsigned open_flags;
    bool verbose, progress;
    int64_t started; /* microseconds; what handle_claim() marks files with */
    atomic_bool stopped;

    pthread_mutex_t walking;
    struct walker *walker;

    pthread_mutex_t mutex;
    pthread_cond_t changed;
    struct target *shared; /* files with slices to spare */
    unsigned opening;      /* readers that may be about to add one */
    bool walked;
    uint64_t files, bytes, states[STATE_COUNT];
    uint64_t total_bytes;
    int64_t next_progress;
};

/* With scrub.mutex held. */
static void tell_progress(struct scrub *scrub)
{
    if (!scrub->progress || monotonic_ns() < scrub->next_progress)
        return;
    scrub->next_progress = monotonic_ns() + PROGRESS_INTERVAL;

    json_object *event = event_new("progress", NULL);
    json_set_int(event, "files", (int64_t)scrub->files);
    json_set_int(event, "bytes", (int64_t)scrub->bytes);
    json_set_int(event, "total_bytes", (int64_t)scrub->total_bytes);
    job_emit(scrub->job, event);
}

static bool should_stop(struct scrub *scrub)
{
    if (job_cancelled(scrub->job) || volume_failure(scrub->job->volume))
        scrub->stopped = true;
    return scrub->stopped;
}

static void report(struct scrub *scrub, const char *path, int64_t id, enum state state,
                   const struct ranges *ranges)
{
    pthread_mutex_lock(&scrub->mutex);
    scrub->files++;
    scrub->states[state]++;
    tell_progress(scrub);
    pthread_mutex_unlock(&scrub->mutex);

    if (state_is_finding(state))
        scrub->job->result |= JOB_FINDINGS;
    if (state == STATE_UNVERIFIABLE)
        scrub->job->result |= JOB_TROUBLE;
    if (state != STATE_OK || scrub->verbose)
        job_emit(scrub->job, file_event(scrub->job, path, id, state, ranges));
}

static void report_error(struct scrub *scrub, const char *path, int err)
{
    if (err == -ECATALOG)
        report(scrub, path, 0, STATE_UNVERIFIABLE, NULL);
    else if (err != -ENOENT && err != -ESTALE) /* those have just been removed */
        job_errno(scrub->job, path, err);
}

static void free_target(struct target *target)
{
    if (target->handle)
        handle_close(target->handle);
    ranges_clear(&target->before.finding.ranges);
    found_file_clear(&target->found);
    free(target);
}

static void finish(struct scrub *scrub, struct target *target)
{
    struct file_status status = handle_status(target->handle);
    bool whole = !target->error && target->offset >= status.size;
    int err = whole ? handle_conclude(target->handle) : target->error;

    if (status.state == STATE_OK && target->before.state == STATE_NEW)
        status.state = STATE_NEW;
    if (status.state == STATE_OK && target->found.dir_moved)
        status.state = STATE_MOVED;
    if (err)
        report_error(scrub, target->found.path, err);
    if (state_is_finding(status.state) || (!err && (whole || !scrub->stopped)))
        report(scrub, target->found.path, handle_record(target->handle), status.state,
               &status.finding.ranges);
    ranges_clear(&status.finding.ranges);
    free_target(target);
}

/* With scrub.mutex held. */
static bool take_slice(struct scrub *scrub, struct target *target, struct range *slice)
{
    bool taken = false;

    if (!target->exhausted && !target->error && !scrub->stopped &&
        !(target->error = handle_next_slice(target->handle, target->offset, slice))) {
        scrub->bytes += slice->end - MIN(target->offset, slice->end);
        target->offset = slice->end;
        taken = slice->start < slice->end;
        tell_progress(scrub);
    }
    if (!taken || slice->end >= target->before.size) {
        for (struct target **slot = &scrub->shared; *slot; slot = &(*slot)->next)
            if (*slot == target) {
                *slot = target->next;
                break;
            }
    }
    target->exhausted = !taken;
    return taken;
}

/* With scrub.mutex held, though not throughout. The last reader to leave finishes the file. */
static void read_slices(struct scrub *scrub, struct target *target, void *buffer)
{
    struct range slice;

    target->readers++;
    while (take_slice(scrub, target, &slice)) {
        pthread_mutex_unlock(&scrub->mutex);
        int err = handle_verify(target->handle, slice, buffer);
        should_stop(scrub);
        pthread_mutex_lock(&scrub->mutex);
        target->error = err ? err : target->error;
    }
    if (--target->readers == 0) {
        pthread_mutex_unlock(&scrub->mutex);
        finish(scrub, target);
        pthread_mutex_lock(&scrub->mutex);
    }
}

/* NULL if there is nothing to read, as for a second hard link. */
static struct target *open_target(struct scrub *scrub, const struct found_file *found)
{
    struct target *target = xcalloc(1, sizeof(*target));
    struct open_options options = {scrub->open_flags, .pipeline = scrub->pipeline,
                                   .place = &found->place};
    AUTO_NODE struct node *node = NULL;
    struct handle *handle = NULL;
    struct inode inode;
    int err = node_lookup(found->place.dir, found->place.name, &node, &inode);

    target->found = *found;
    if (!err)
        err = node->type == S_IFREG ? handle_open(node, &options, &handle) : -ENOENT;
    if (err)
        report_error(scrub, found->path, err);
    else
        target->handle = handle;
    if (err || !handle_claim(handle, scrub->started)) {
        free_target(target);
        return NULL;
    }
    target->before = handle_status(handle);
    return target;
}

/* With scrub.mutex held, though not throughout. */
static struct target *next_target(struct scrub *scrub)
{
    struct found_file found;

    scrub->opening++;
    pthread_mutex_unlock(&scrub->mutex);
    pthread_mutex_lock(&scrub->walking);
    bool more = !should_stop(scrub) && walker_next(scrub->walker, &found);
    pthread_mutex_unlock(&scrub->walking);

    struct target *target = more ? open_target(scrub, &found) : NULL;
    pthread_mutex_lock(&scrub->mutex);
    scrub->opening--;
    scrub->walked |= !more;
    if (target && target->before.size > HANDLE_MAX_IO) {
        target->next = scrub->shared;
        scrub->shared = target;
    }
    if (scrub->walked)
        pthread_cond_broadcast(&scrub->changed);
    return target;
}

static void *run_reader(void *argument)
{
    struct scrub *scrub = argument;
    void *buffer = pipeline_get_buffer(scrub->pipeline);

    pthread_mutex_lock(&scrub->mutex);
    while (scrub->shared || !scrub->walked || scrub->opening) {
        struct target *target = scrub->shared;
        if (!target && scrub->walked)
            pthread_cond_wait(&scrub->changed, &scrub->mutex);
        else if (target || (target = next_target(scrub)))
            read_slices(scrub, target, buffer);
    }
    pthread_mutex_unlock(&scrub->mutex);
    pipeline_put_buffer(scrub->pipeline, buffer);
    return NULL;
}

static void run_readers(struct scrub *scrub, unsigned wanted)
{
    pthread_t threads[MAX_READERS];
    unsigned count = 0;

    while (count + 1 < MIN(wanted, MAX_READERS) &&
           !thread_start(&threads[count], run_reader, scrub))
        count++;
    run_reader(scrub);
    while (count)
        pthread_join(threads[--count], NULL);
}

/* For the progress bar. It also brings the inodes into the cache, where the scrub will want them.
 */
static void count_bytes(struct scrub *scrub)
{
    struct walker *walker = walker_open(scrub->job, true);
    struct found_file found;

    while (!should_stop(scrub) && walker_next(walker, &found)) {
        AUTO_NODE struct node *node = NULL;
        struct inode inode;
        if (!node_lookup(found.place.dir, found.place.name, &node, &inode))
            scrub->total_bytes += (uint64_t)inode.st.st_size / MAX(inode.st.st_nlink, 1);
        found_file_clear(&found);
        tell_progress(scrub);
    }
    walker_close(walker);
}

static void report_untold(void *context, const char *path, int64_t id,
                          const struct file_status *status)
{
    struct scrub *scrub = context;
    bool told = status->attempted == scrub->started && status->state != STATE_MISSING &&
                scrub->states[status->state];

    if (!told)
        report(scrub, path, id, status->state, &status->finding.ranges);
}

static void store_run(struct scrub *scrub, bool ended)
{
    struct job *job = scrub->job;
    struct scrub_row row = {scrub->started, ended ? realtime_ns() / NS_PER_S : 0,
                            ended && !scrub->stopped, scrub->files, scrub->bytes};
    struct entry entry;

    for (size_t i = 0; i < job->path_count; i++)
        if (!catalog_find_path(job->catalog, job->paths[i], true, &entry))
            catalog_put_scrub(job->catalog, job->paths[i], &row);
}

static void summarize(struct scrub *scrub)
{
    struct pipeline_stats stats = pipeline_stats(scrub->pipeline);
    json_object *event = event_new("summary", NULL);

    json_set_int(event, "files", (int64_t)scrub->files);
    json_set_int(event, "bytes", (int64_t)scrub->bytes);
    for (enum state state = 0; state < STATE_COUNT; state++)
        json_set_int(event, state_name(state), (int64_t)scrub->states[state]);
    json_set_bool(event, "complete", !scrub->stopped);
    json_set_int(event, "cpu_bytes", (int64_t)stats.cpu_bytes);
    json_set_int(event, "gpu_bytes", (int64_t)stats.gpu_bytes);
    job_emit(scrub->job, event);
}

static bool open_pipeline(struct scrub *scrub, unsigned threads)
{
    struct pipeline_config config = volume_info(scrub->job->volume).engine;
    const char *engine = json_text(scrub->job->request, "engine");
    struct error error;

    if (engine)
        engine_find(engine, &config.engine);
    config.threads = threads ? threads : config.threads;
    if (pipeline_open(&config, &scrub->pipeline, &error))
        job_error(scrub->job, NULL, "%s", error.text);
    return scrub->pipeline;
}

void scrub_job(struct job *job)
{
    bool cached = json_flag(job->request, "cached");
    unsigned threads =
        (unsigned)MIN((uint64_t)json_int(job->request, "threads"), PIPELINE_MAX_THREADS);
    unsigned readers = volume_readers(job->volume);
    struct scrub scrub = {
        .job = job,
        .open_flags = OPEN_DAMAGED | OPEN_NOATIME | (cached ? 0 : OPEN_UNCACHED),
        .verbose = json_flag(job->request, "verbose"),
        .progress = json_flag(job->request, "progress"),
        .started = realtime_ns() / 1000,
        .walking = PTHREAD_MUTEX_INITIALIZER,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
    };

    if (!open_pipeline(&scrub, threads))
        return;
    if (cached && readers > 1)
        readers = (unsigned)sysconf(_SC_NPROCESSORS_ONLN);
    if (scrub.progress)
        count_bytes(&scrub);
    store_run(&scrub, false);

    scrub.walker = walker_open(job, false);
    run_readers(&scrub, threads ? threads : readers);
    if (!scrub.stopped)
        walker_find_missing(scrub.walker);
    walker_close(scrub.walker);

    if (should_stop(&scrub))
        job_error(job, "", "the scrub was stopped before its end; what it had checked is recorded");
    job_each_finding(job, report_untold, &scrub);
    store_run(&scrub, true);
    summarize(&scrub);
    pipeline_close(scrub.pipeline);
}
