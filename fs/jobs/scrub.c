/*
 * The scrub: checks every file, then looks for missing ones, then lists the findings not yet told.
 *
 * Request: "engine", "threads", "cached", "read_only", "verbose" (an event for `ok` files too),
 * "progress", "mark_fresh", "status"; and what walker.h, queue.h and budget.h describe.
 * Events: "file", with "fresh" if this run made its finding; "progress"; "status"; "summary" last.
 *
 * The readers are all alike. Each takes the next file from the queue, unless another has a large
 * one open: then it helps with that, a slice at a time, so the disk's queue stays full either way.
 */
#include <unistd.h>

#include "common/thread.h"
#include "fs/jobs/queue.h"

#define PROGRESS_INTERVAL (100 * NS_PER_MS)
#define MAX_READERS 32

struct reader {
    struct reader *next; /* in target.readers */
    void *buffer;
    uint64_t reading; /* the start of its slice, or UINT64_MAX */
    int64_t awake_since;
};

struct target {
    struct target *next; /* in scrub.shared */
    struct found_file found;
    struct handle *handle;
    struct file_status before;

    /* Guarded by scrub.mutex. */
    uint64_t offset; /* of the first slice that no reader has taken */
    uint64_t gap;    /* of the first that was taken and not read, or UINT64_MAX */
    struct reader *readers;
    bool exhausted;
    int error;
};

struct scrub {
    struct job *job;
    struct pipeline *pipeline;
    unsigned open_flags;
    bool verbose, progress, mark_fresh;
    int64_t started; /* microseconds; what handle_claim() marks files with */
    atomic_bool stopped, spent;
    struct budget budget;
    struct ranges known; /* records whose findings might pass for this run's, by their age */

    pthread_mutex_t walking;
    struct queue *queue;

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

static bool is_recent(const struct scrub *scrub, const struct finding *finding)
{
    return finding->first_seen >= scrub->started / 1000000;
}

static void note_known_findings(struct scrub *scrub)
{
    struct catalog *catalog = scrub->job->catalog;

    for (int64_t id = 0; !catalog_next_finding(catalog, id, &id);) {
        struct finding finding;
        if (!catalog_get_finding(catalog, id, &finding) && is_recent(scrub, &finding))
            ranges_add(&scrub->known, (uint64_t)id, (uint64_t)id + 1);
        ranges_clear(&finding.ranges);
    }
}

static void report(struct scrub *scrub, const char *path, int64_t id, enum state state,
                   const struct finding *finding)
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
    if (state == STATE_OK && !scrub->verbose)
        return;

    json_object *event = file_event(scrub->job, path, id, state, &finding->ranges);
    if (scrub->mark_fresh && state_is_finding(state) && is_recent(scrub, finding) &&
        !ranges_overlap(&scrub->known, (uint64_t)id, (uint64_t)id + 1))
        json_set_bool(event, "fresh", true);
    job_emit(scrub->job, event);
}

static void report_error(struct scrub *scrub, const char *path, int err)
{
    if (err == -ECATALOG)
        report(scrub, path, 0, STATE_UNVERIFIABLE, &(struct finding){0});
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
    bool whole = !target->error && MIN(target->offset, target->gap) >= status.size;
    int err = whole ? handle_conclude(target->handle) : target->error;

    if (status.state == STATE_OK && target->before.state == STATE_NEW)
        status.state = STATE_NEW;
    if (status.state == STATE_OK && target->found.dir_moved)
        status.state = STATE_MOVED;
    if (err) {
        handle_give_up(target->handle);
        report_error(scrub, target->found.path, err);
    }
    if (state_is_finding(status.state) || (!err && (whole || !(scrub->stopped || scrub->spent))))
        report(scrub, target->found.path, handle_record(target->handle), status.state,
               &status.finding);
    ranges_clear(&status.finding.ranges);
    free_target(target);
}

/* With scrub.mutex held. */
static bool take_slice(struct scrub *scrub, struct target *target, struct range *slice)
{
    bool taken = false;

    if (!target->exhausted && !target->error && !scrub->stopped &&
        !(target->error = handle_next_slice(target->handle, target->offset, slice))) {
        scrub->bytes += slice->start - MIN(target->offset, slice->start); /* holes */
        taken = slice->start < slice->end && budget_take(&scrub->budget, slice);
        if (!taken && slice->start < slice->end)
            scrub->spent = true;
        target->offset = taken ? slice->end : slice->start;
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

/* With scrub.mutex held. Slices end in any order, and only an unbroken run of them counts. */
static void save_place(const struct target *target)
{
    uint64_t place = MIN(target->offset, target->gap);

    for (const struct reader *reader = target->readers; reader; reader = reader->next)
        place = MIN(place, reader->reading);
    handle_advance(target->handle, place);
}

/* With scrub.mutex held, though not throughout. */
static void read_slice(struct scrub *scrub, struct target *target, struct reader *reader,
                       struct range slice)
{
    uint64_t length = slice.end - slice.start;

    reader->reading = slice.start;
    pthread_mutex_unlock(&scrub->mutex);
    bool allowed = budget_wait(&scrub->budget, length, monotonic_ns() - reader->awake_since);
    reader->awake_since = monotonic_ns();
    int err = allowed ? handle_verify(target->handle, slice, reader->buffer) : 0;
    should_stop(scrub);
    pthread_mutex_lock(&scrub->mutex);

    reader->reading = UINT64_MAX;
    if (!allowed)
        scrub->spent = true;
    if (!allowed || err)
        target->gap = MIN(target->gap, slice.start);
    else
        scrub->bytes += length;
    target->error = err ? err : target->error;
    save_place(target);
    tell_progress(scrub);
}

/* With scrub.mutex held, though not throughout. The last reader to leave finishes the file. */
static void read_slices(struct scrub *scrub, struct target *target, struct reader *reader)
{
    struct reader **slot = &target->readers;
    struct range slice;

    reader->next = target->readers;
    target->readers = reader;
    while (take_slice(scrub, target, &slice))
        read_slice(scrub, target, reader, slice);
    while (*slot != reader)
        slot = &(*slot)->next;
    *slot = reader->next;
    if (!target->readers) {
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
    target->gap = UINT64_MAX;
    if (!err)
        err = node->type == S_IFREG ? handle_open(node, &options, &handle) : -ENOENT;
    if (err)
        report_error(scrub, found->path, err);
    else
        target->handle = handle;
    if (err ||
        !handle_claim(handle, scrub->started, queue_resumes(scrub->queue), &target->offset)) {
        free_target(target);
        return NULL;
    }
    target->before = handle_status(handle);
    return target;
}

/* With scrub.walking held. */
static bool next_file(struct scrub *scrub, struct found_file *found)
{
    if (should_stop(scrub) || scrub->spent)
        return false;

    bool more = queue_next(scrub->queue, found);
    if (more && !budget_is_spent(&scrub->budget))
        return true;
    if (more)
        found_file_clear(found);
    if (more || !queue_is_finished(scrub->queue))
        scrub->spent = true;
    return false;
}

/* With scrub.mutex held, though not throughout. */
static struct target *next_target(struct scrub *scrub)
{
    struct found_file found;

    scrub->opening++;
    pthread_mutex_unlock(&scrub->mutex);
    pthread_mutex_lock(&scrub->walking);
    bool more = next_file(scrub, &found);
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
    struct reader reader = {.buffer = pipeline_get_buffer(scrub->pipeline),
                            .awake_since = monotonic_ns()};

    pthread_mutex_lock(&scrub->mutex);
    while (scrub->shared || !scrub->walked || scrub->opening) {
        struct target *target = scrub->shared;
        if (!target && scrub->walked)
            pthread_cond_wait(&scrub->changed, &scrub->mutex);
        else if (target || (target = next_target(scrub)))
            read_slices(scrub, target, &reader);
    }
    pthread_mutex_unlock(&scrub->mutex);
    pipeline_put_buffer(scrub->pipeline, reader.buffer);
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
        if (queue_is_due(scrub->queue, found.path) &&
            !node_lookup(found.place.dir, found.place.name, &node, &inode))
            scrub->total_bytes += (uint64_t)inode.st.st_size / MAX(inode.st.st_nlink, 1);
        found_file_clear(&found);
        tell_progress(scrub);
    }
    walker_close(walker);
    scrub->total_bytes = MIN(scrub->total_bytes, scrub->budget.bytes_left);
}

static void report_untold(void *context, const char *path, int64_t id,
                          const struct file_status *status)
{
    struct scrub *scrub = context;
    bool told = status->attempted == scrub->started && status->state != STATE_MISSING &&
                scrub->states[status->state];

    if (!told)
        report(scrub, path, id, status->state, &status->finding);
}

static bool is_complete(const struct scrub *scrub)
{
    return !scrub->stopped && !scrub->spent;
}

/* A recheck of the findings does not pass for a scrub. */
static void store_run(struct scrub *scrub, bool ended)
{
    struct job *job = scrub->job;
    struct scrub_row row = {scrub->started, ended ? realtime_ns() / NS_PER_S : 0,
                            ended && is_complete(scrub), scrub->files, scrub->bytes};
    struct entry entry;

    for (size_t i = 0; i < job->path_count && !json_flag(job->request, "findings"); i++)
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
    json_set_bool(event, "complete", is_complete(scrub));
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

static void conclude(struct scrub *scrub)
{
    struct job *job = scrub->job;

    if (should_stop(scrub))
        job_error(job, "", "the scrub was stopped before its end; what it had checked is recorded");
    else if (!scrub->files && !job->result && json_array(job->request, "exclude") &&
             !json_object_object_get(job->request, "older_than") &&
             !json_flag(job->request, "findings") && !scrub->spent)
        job_error(job, "", "--exclude leaves no file, so nothing was checked");
    job_each_finding(job, report_untold, scrub);
    store_run(scrub, true);
    if (json_flag(job->request, "status") && !scrub->stopped)
        status_job(job);
    summarize(scrub);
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
        .mark_fresh = json_flag(job->request, "mark_fresh"),
        .started = realtime_ns() / 1000,
        .walking = PTHREAD_MUTEX_INITIALIZER,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
    };

    /* A private copy of a live catalog would blame files for every write since it was made. */
    if (json_flag(job->request, "read_only") && !volume_info(job->volume).scratch) {
        job_error(job, "",
                  "is mounted, and its daemon records what a scrub finds; leave out --read-only, "
                  "or check a snapshot, or unmount it");
        return;
    }
    if (!open_pipeline(&scrub, threads))
        return;
    budget_init(&scrub.budget, job);
    scrub.queue = queue_open(job, &scrub.budget, scrub.started);
    if (scrub.mark_fresh)
        note_known_findings(&scrub);
    if (cached && readers > 1)
        readers = (unsigned)sysconf(_SC_NPROCESSORS_ONLN);
    if (scrub.progress)
        count_bytes(&scrub);
    store_run(&scrub, false);

    run_readers(&scrub, threads ? threads : readers);
    if (!should_stop(&scrub))
        queue_find_missing(scrub.queue);
    conclude(&scrub);

    queue_close(scrub.queue);
    ranges_clear(&scrub.known);
    pipeline_close(scrub.pipeline);
}
