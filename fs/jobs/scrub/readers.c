/*
 * A scrub's readers are all alike. Each takes the next file from the queue, unless another has a
 * large one open: then it helps with that, a slice at a time, so the disk's queue stays full. A
 * digest needs its bytes in order, so a file that is read for one has a single reader.
 */
#include "common/thread.h"
#include "fs/jobs/priority.h"
#include "fs/jobs/scrub/scrub.h"
#include "fs/volume/content/digests.h"
#include "fs/volume/content/heal.h"

#define MAX_READERS 32

struct reader {
    struct reader *next; /* in target.readers */
    void *buffer;
    struct deputy *deputy; /* reads for it at the tool's priority, or NULL */
    uint64_t reading;      /* the start of its slice, or UINT64_MAX */
    int64_t awake_since;
};

struct target {
    struct target *next; /* in scrub.shared */
    struct found_file found;
    struct handle *handle;
    struct file_status before;
    bool in_order;

    /* Guarded by scrub.mutex. */
    uint64_t offset; /* of the first slice that no reader has taken */
    uint64_t gap;    /* of the first that was taken and not read, or UINT64_MAX */
    struct reader *readers;
    bool exhausted, repeated;
    int error;
};

static void free_target(struct target *target)
{
    if (target->handle)
        handle_close(target->handle);
    ranges_clear(&target->before.finding.ranges);
    found_file_clear(&target->found);
    free(target);
}

/* A file may have been moved to where it is ignored, or the rules changed, since it was listed. */
static void tell_error(struct scrub *scrub, const struct found_file *found, int err)
{
    if (err != -EIGNORED)
        tally_error(&scrub->tally, found->path, &found->part, err);
}

static bool has_read_all(const struct target *target, uint64_t size)
{
    return !target->error &&
           MIN(target->offset, target->gap) >= MIN(size, part_limit(&target->found.part));
}

/* A file that was adopted is read again here, and that can add to what is told. */
static int conclude(struct scrub *scrub, struct target *target, struct file_status *status)
{
    int err = handle_conclude(target->handle, &scrub->job->cancel);
    struct file_status after = file_status(handle_file(target->handle));
    struct file_status *outdated = after.finding.state ? status : &after;

    ranges_clear(&outdated->finding.ranges);
    if (after.finding.state)
        *status = after;
    return err;
}

/* A stripe that is read again for its parity keeps to the rate, but is not held to the budget. */
static int keep_pace(void *context, struct range slice, void *data)
{
    struct scrub *scrub = context;

    (void)data;
    budget_wait(&scrub->budget, slice.end - slice.start, 0);
    return 0;
}

static int finish_parity(struct scrub *scrub, struct target *target)
{
    struct error error;
    int err = handle_finish_parity(target->handle, &scrub->job->cancel, keep_pace, scrub, &error);

    if (err == -EUNSTORED && !atomic_flag_test_and_set(&scrub->lacks_parity))
        job_warning(
            scrub->job, NULL,
            "%s; all is checked as usual, but some files have no parity until a later scrub",
            error.text);
    return err == -EUNSTORED ? 0 : err;
}

/* A pass that was broken off has lost its digests, so they take another, within the budget. */
static int pay_for_slice(void *context, struct range slice, void *data)
{
    struct scrub *scrub = context;

    (void)data;
    for (struct range part = slice; part.start < slice.end;
         part = (struct range){part.end, slice.end})
        if (!budget_take(&scrub->budget, &part) ||
            !budget_wait(&scrub->budget, part.end - part.start, 0))
            return -ETIME;
    return 0;
}

static int finish_digests(struct scrub *scrub, struct target *target)
{
    int err = handle_finish_digests(target->handle, &scrub->job->cancel, pay_for_slice, scrub);

    if (err != -ETIME && err != -ECHANGED)
        return err;

    bool is_unchecked = scrub->tally.deep && target->before.sums.known & DIGESTS_ALL;
    scrub->tally.undigested += is_unchecked;
    if (!job_cancelled(scrub->job))
        (is_unchecked ? job_error : job_warning)(
            scrub->job, target->found.path,
            "has passed its CRCs, but its digests take one unbroken reading; %s",
            err == -ETIME ? "give it a run with more time or bytes" : "try again");
    return 0;
}

static void finish(struct scrub *scrub, struct target *target)
{
    const struct part *part = &target->found.part;
    struct file *file = handle_file(target->handle);
    int64_t id = file_id(file);
    bool whole = has_read_all(target, file_size(file));
    struct finding healed = {0};
    int err = target->error;

    if (!err && scrub->heals)
        err = handle_heal(target->handle, whole, &scrub->job->cancel, &healed);
    if (!err && whole)
        err = finish_digests(scrub, target);

    struct file_status status = file_status(file);
    if (!part_is_whole(part))
        shard_narrow(part, &status);
    else if (whole && !err)
        err = conclude(scrub, target, &status);
    if (!err && whole)
        err = finish_parity(scrub, target);
    if (status.state == STATE_OK && target->before.state == STATE_NEW)
        status.state = STATE_NEW;
    if (status.state == STATE_OK && target->found.dir_moved)
        status.state = STATE_MOVED;
    if (err) {
        handle_give_up(target->handle);
        tell_error(scrub, &target->found, err);
    }
    if (healed.state)
        tally_healed(&scrub->tally, target->found.path, id, &healed,
                     !state_is_finding(status.state));
    if (state_is_finding(status.state) ||
        (!err && !healed.state && (whole || !(scrub->stopped || scrub->spent))))
        tally_file(&scrub->tally, target->found.path, part, id, status.state, &status.finding);
    ranges_clear(&healed.ranges);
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
    int err = allowed ? handle_verify(target->handle, slice, reader->buffer, reader->deputy) : 0;
    scrub_should_stop(scrub);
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

/* A partly recorded file that was touched learns the rest only after its first pass. */
static bool start_again(struct target *target)
{
    bool again = !target->repeated && part_is_whole(&target->found.part) &&
                 has_read_all(target, file_size(handle_file(target->handle))) &&
                 handle_wants_second_pass(target->handle);

    if (again) {
        target->offset = 0;
        target->exhausted = false;
        target->repeated = true;
        save_place(target);
    }
    return again;
}

/*
 * With scrub.mutex held, though not throughout. The last reader to leave finishes the file, or is
 * told to go over it again.
 */
static bool read_slices(struct scrub *scrub, struct target *target, struct reader *reader)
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
    if (target->readers)
        return false;

    pthread_mutex_unlock(&scrub->mutex);
    bool again = start_again(target);
    if (!again)
        finish(scrub, target);
    busy_mutex_lock(&scrub->mutex);
    return again;
}

/* NULL if there is nothing to read, as for a second hard link. */
static struct target *open_target(struct scrub *scrub, const struct found_file *found)
{
    struct target *target = xcalloc(1, sizeof(*target));
    struct open_options options = {scrub->open_flags, .pipeline = scrub->pipeline,
                                   .cancel = scrub->job->cancel};
    struct handle *handle = NULL;
    int err = found_file_open(scrub->job, found, options, &handle);

    target->found = *found;
    target->offset = found->part.start;
    target->gap = UINT64_MAX;
    if (err)
        tell_error(scrub, found, err);
    else
        target->handle = handle;
    if (err || (!scrub->shard && !handle_claim(handle, scrub->tally.started,
                                               queue_resumes(scrub->queue), &target->offset))) {
        free_target(target);
        return NULL;
    }
    target->before = file_status(handle_file(handle));
    target->in_order =
        part_is_whole(&found->part) && handle_begin_digests(handle, scrub->tally.deep);
    scrub->tally.undigested += !(target->before.sums.known & DIGESTS_ALL) && !found->part.start;
    handle_begin_parity(handle, true);
    if (scrub->open_flags & OPEN_UNCACHED && !handle_reads_disk(handle) && !found->part.start)
        scrub->tally.maybe_cached++;
    return target;
}

/* With scrub.walking held. */
static bool next_file(struct scrub *scrub, struct found_file *found)
{
    if (scrub_should_stop(scrub) || scrub->spent)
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

/* Or else the budget would run out in several files at once, and each would lose its digests. */
static bool keeps_others_waiting(const struct scrub *scrub, const struct target *target)
{
    return scrub->one_by_one && target && target->in_order;
}

/* With scrub.mutex held, though not throughout. */
static void read_target(struct scrub *scrub, struct target *target, struct reader *reader)
{
    bool others_wait = keeps_others_waiting(scrub, target);

    while (read_slices(scrub, target, reader))
        continue;
    scrub->opening -= others_wait;
    if (others_wait)
        pthread_cond_broadcast(&scrub->changed);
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
    scrub->opening -= !keeps_others_waiting(scrub, target);
    scrub->walked |= !more;
    if (target && target->before.size > HANDLE_MAX_IO && !target->in_order) {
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
    struct reader reader = {
        .buffer = pipeline_get_buffer(scrub->pipeline),
        .deputy = deputy_open(scrub->job, !atomic_flag_test_and_set(&scrub->has_deputy)),
        .awake_since = monotonic_ns()};

    busy_mutex_lock(&scrub->mutex);
    while (scrub->shared || !scrub->walked || scrub->opening) {
        struct target *target = scrub->shared;
        if (!target && (scrub->walked || (scrub->one_by_one && scrub->opening)))
            pthread_cond_wait(&scrub->changed, &scrub->mutex);
        else if (target || (target = next_target(scrub)))
            read_target(scrub, target, &reader);
    }
    pthread_mutex_unlock(&scrub->mutex);
    deputy_close(reader.deputy);
    pipeline_put_buffer(scrub->pipeline, reader.buffer);
    return NULL;
}

void scrub_run_readers(struct scrub *scrub, unsigned wanted)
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
