/*
 * The scrub: checks every file, then looks for missing ones, then lists the findings not yet told.
 *
 * Request: "engine", "threads", "cached", "read_only", "status" (for status_job()'s events too);
 * and what walker.h, queue.h, shard.h, budget.h and tally.h describe.
 *
 * The readers are all alike. Each takes the next file from the queue, unless another has a large
 * one open: then it helps with that, a slice at a time, so the disk's queue stays full either way.
 */
#include <unistd.h>

#include "common/thread.h"
#include "fs/jobs/shard.h"
#include "fs/jobs/tally.h"
#include "fs/volume/verify.h"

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
    atomic_bool stopped, spent;
    struct budget budget;
    struct tally tally;

    pthread_mutex_t walking;
    struct queue *queue;
    struct shard *shard; /* if there is one, it has emptied the queue and stands in for it */

    pthread_mutex_t mutex;
    pthread_cond_t changed;
    struct target *shared; /* files with slices to spare */
    unsigned opening;      /* readers that may be about to add one */
    bool one_by_one;       /* so that a budget of bytes is spent in the queue's order */
    bool walked;
};

static bool should_stop(struct scrub *scrub)
{
    if (job_cancelled(scrub->job) || volume_failure(scrub->job->volume))
        scrub->stopped = true;
    return scrub->stopped;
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
    const struct part *part = &target->found.part;
    int64_t id = handle_record(target->handle);
    struct file_status status = handle_status(target->handle);
    bool whole =
        !target->error && MIN(target->offset, target->gap) >= MIN(status.size, part_limit(part));
    int err = !part_is_whole(part) ? shard_narrow(scrub->job, id, part, &status)
              : whole              ? handle_conclude(target->handle)
                                   : 0;

    err = target->error ? target->error : err;
    if (status.state == STATE_OK && target->before.state == STATE_NEW)
        status.state = STATE_NEW;
    if (status.state == STATE_OK && target->found.dir_moved)
        status.state = STATE_MOVED;
    if (err) {
        handle_give_up(target->handle);
        tally_error(&scrub->tally, target->found.path, part, err);
    }
    if (state_is_finding(status.state) || (!err && (whole || !(scrub->stopped || scrub->spent))))
        tally_file(&scrub->tally, target->found.path, part, id, status.state, &status.finding);
    ranges_clear(&status.finding.ranges);
    free_target(target);
}

static int next_slice(const struct target *target, struct range *slice)
{
    uint64_t limit = part_limit(&target->found.part);
    int err = handle_next_slice(target->handle, target->offset, slice);

    *slice = (struct range){MIN(slice->start, limit), MIN(slice->end, limit)};
    return err;
}

/* With scrub.mutex held. */
static bool take_slice(struct scrub *scrub, struct target *target, struct range *slice)
{
    bool taken = false;

    if (!target->exhausted && !target->error && !scrub->stopped &&
        !(target->error = next_slice(target, slice))) {
        if (slice->start > target->offset) /* a hole */
            tally_bytes(&scrub->tally, slice->start - target->offset, 0);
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
    busy_mutex_lock(&scrub->mutex);

    reader->reading = UINT64_MAX;
    if (!allowed)
        scrub->spent = true;
    if (!allowed || err)
        target->gap = MIN(target->gap, slice.start);
    else
        tally_bytes(&scrub->tally, length, 0);
    target->error = err ? err : target->error;
    save_place(target);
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
        busy_mutex_lock(&scrub->mutex);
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
    target->offset = found->part.start;
    target->gap = UINT64_MAX;
    if (!err)
        err = node->type == S_IFREG ? handle_open(node, &options, &handle) : -ENOENT;
    if (err)
        tally_error(&scrub->tally, found->path, &found->part, err);
    else
        target->handle = handle;
    if (err || (!scrub->shard && !handle_claim(handle, scrub->tally.started,
                                               queue_resumes(scrub->queue), &target->offset))) {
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
    if (scrub->shard)
        return shard_next(scrub->shard, found);

    bool more = queue_next(scrub->queue, found);
    if (more && !budget_is_spent(&scrub->budget))
        return true;
    if (more)
        queue_pass_over(scrub->queue, found);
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
    busy_mutex_lock(&scrub->walking);
    bool more = next_file(scrub, &found);
    pthread_mutex_unlock(&scrub->walking);

    struct target *target = more ? open_target(scrub, &found) : NULL;
    busy_mutex_lock(&scrub->mutex);
    scrub->opening--;
    scrub->walked |= !more;
    if (target && target->before.size > HANDLE_MAX_IO) {
        target->next = scrub->shared;
        scrub->shared = target;
    }
    if (scrub->walked || scrub->one_by_one)
        pthread_cond_broadcast(&scrub->changed);
    return target;
}

static void *run_reader(void *argument)
{
    struct scrub *scrub = argument;
    struct reader reader = {.buffer = pipeline_get_buffer(scrub->pipeline),
                            .awake_since = monotonic_ns()};

    busy_mutex_lock(&scrub->mutex);
    while (scrub->shared || !scrub->walked || scrub->opening) {
        struct target *target = scrub->shared;
        if (!target && (scrub->walked || (scrub->one_by_one && scrub->opening)))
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

/* For the progress bar. It also brings the inodes into the cache, for the scrub. */
static void count_bytes(struct scrub *scrub)
{
    struct walker *walker = walker_open(scrub->job, true);
    struct found_file found;

    while (!should_stop(scrub) && walker_next(walker, &found)) {
        AUTO_NODE struct node *node = NULL;
        struct inode inode;
        if (queue_is_due(scrub->queue, found.path) &&
            !node_lookup(found.place.dir, found.place.name, &node, &inode))
            tally_bytes(&scrub->tally, 0, (uint64_t)inode.st.st_size / MAX(inode.st.st_nlink, 1));
        found_file_clear(&found);
    }
    walker_close(walker);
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

/* It is no surprise if no file is due, or none has a finding. */
static bool all_were_excluded(const struct scrub *scrub)
{
    json_object *request = scrub->job->request;

    return json_array(request, "exclude") && !scrub->tally.files && !scrub->job->result &&
           (!scrub->shard || !shard_all_files(scrub->shard)) &&
           !json_object_object_get(request, "older_than") && !json_flag(request, "findings");
}

/* Of shards, the first answers for what none of them reads: missing and excluded files. */
static void conclude(struct scrub *scrub)
{
    struct job *job = scrub->job;
    bool has_the_rest = json_int(job->request, "shard") <= 1;

    if (scrub->shard && shard_has_failed(scrub->shard))
        scrub->stopped = true;
    if (has_the_rest && !should_stop(scrub))
        queue_find_missing(scrub->queue);

    bool complete = !should_stop(scrub) && !scrub->spent;
    if (scrub->stopped)
        job_error(job, "", "the scrub was stopped before its end%s",
                  volume_info(job->volume).scratch ? "" : "; what it had checked is recorded");
    if (has_the_rest && complete && all_were_excluded(scrub))
        job_error(job, "", "--exclude leaves no file, so nothing was checked");
    if (has_the_rest)
        tally_untold(&scrub->tally);
    tally_store(&scrub->tally, true, complete);
    if (json_flag(job->request, "status") && !scrub->stopped)
        status_job(job);
    tally_summarize(&scrub->tally, scrub->pipeline, complete);
}

/* A private copy of a live catalog would blame files for every write since it was made. */
static bool is_refused(struct job *job)
{
    bool is_private = volume_info(job->volume).scratch;

    if (json_int(job->request, "shard") && (job->mountpoint || !is_private))
        job_error(job, "",
                  "is mounted, and shards need a tree that stands still; give --shard a snapshot "
                  "of the backing directory, or unmount it");
    else if (json_flag(job->request, "read_only") && !is_private)
        job_error(job, "",
                  "is mounted, and its daemon records what a scrub finds; leave out --read-only, "
                  "or check a snapshot, or unmount it");
    return job->result;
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
        .one_by_one = json_int(job->request, "max_bytes"),
        .walking = PTHREAD_MUTEX_INITIALIZER,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
    };

    if (is_refused(job) || !open_pipeline(&scrub, threads))
        return;
    tally_begin(&scrub.tally, job);
    budget_init(&scrub.budget, job);
    scrub.queue = queue_open(job, &scrub.budget, scrub.tally.started);
    if (cached && readers > 1)
        readers = (unsigned)sysconf(_SC_NPROCESSORS_ONLN);
    if (scrub.tally.sharded) {
        scrub.shard = shard_open(job, scrub.queue, scrub.tally.started);
        tally_bytes(&scrub.tally, 0, shard_bytes(scrub.shard));
    } else if (scrub.tally.progress) {
        count_bytes(&scrub);
    }
    tally_store(&scrub.tally, false, false);

    run_readers(&scrub, threads ? threads : readers);
    conclude(&scrub);

    if (scrub.shard)
        shard_close(scrub.shard);
    queue_close(scrub.queue);
    tally_clear(&scrub.tally);
    pipeline_close(scrub.pipeline);
}
