/*
 * Hands the tool all that the disk has of one file, good or bad, and says which is which.
 *
 * Questions: first the file's "mode"; then its bytes, each at an "offset"; and last its "size".
 * Events: "salvaged", with the "ranges" that are bad, any that are "unreadable" among them,
 * and those that were "healed" on the way. "untrusted" has every byte of the copy that no sum
 * vouches for, once, and says what each range "holds"; "lost" is what the copy lacks at its end.
 */
#include "fs/jobs/check.h"
#include "fs/volume/content/heal.h"
#include "fs/volume/record/segments.h"

/* Past this many ranges with no sums, the rest of the file counts as one. */
#define UNRECORDED_MAX 16384

/* Why a byte of the copy is not to be trusted. Where several apply, the first is told. */
enum doubt {
    DOUBT_ZEROS,      /* the disk cannot read it */
    DOUBT_SUSPECT,    /* the file differs from a checksum of the whole, which does not say where */
    DOUBT_ADDED,      /* it is past the recorded end */
    DOUBT_MISMATCH,   /* its segment failed its check */
    DOUBT_UNRECORDED, /* its segment had no sums */
    DOUBT_COUNT,
};

static const char *const doubt_names[DOUBT_COUNT] = {
    [DOUBT_ZEROS] = "zeros",       [DOUBT_SUSPECT] = "suspect",       [DOUBT_ADDED] = "added",
    [DOUBT_MISMATCH] = "mismatch", [DOUBT_UNRECORDED] = "unrecorded",
};

struct salvage {
    struct job *job;
    struct handle *handle;
    uint64_t size;      /* on the disk */
    struct ranges lost; /* sectors that cannot be read, and are given as zeros */
    struct ranges healed;
    struct ranges unrecorded;
    bool is_unchecked; /* its sums are about to be replaced, and say nothing of it */
};

static int give(struct job *job, const char *key, uint64_t value, void *data, size_t size)
{
    json_object *about = json_object_new_object();

    json_set_int(about, key, (int64_t)value);
    return job_ask(job, (struct question){about, data, size}) < 0 ? -ECANCELED : 0;
}

static int give_bytes(const struct salvage *salvage, struct range bytes, void *data)
{
    uint64_t end = MIN(bytes.end, salvage->size);

    return bytes.start < end ? give(salvage->job, "offset", bytes.start, data, end - bytes.start)
                             : 0;
}

static int note_unrecorded(struct salvage *salvage)
{
    struct file *file = handle_file(salvage->handle);
    uint64_t unit = volume_info(salvage->job->volume).segment_size;
    uint64_t count = DIV_ROUND_UP(file_size(file), unit);
    int err = 0;

    for (uint64_t from, to = 0; to < count && !err;) {
        err = file_find_segment(file, to, count, (struct sought){.lacking = SUM_BIT(SUM_CRC32)},
                                &from);
        to = count;
        if (!err && salvage->unrecorded.count < UNRECORDED_MAX)
            err = file_find_segment(file, from, count, (struct sought){.recorded = true}, &to);
        to = MAX(to, from + 1);
        if (!err && from < count)
            ranges_add(&salvage->unrecorded, from * unit, to * unit);
    }
    return err;
}

/* The check gives up on a segment at its first bad sector, so one that has failed is read again. */
static int fetch_segment(struct salvage *salvage, struct range segment, void *data)
{
    ssize_t count = handle_find_segment(salvage->handle, segment.start, data);

    if (count >= 0)
        ranges_add(&salvage->healed, segment.start, segment.end);
    else
        count = handle_read_unchecked(salvage->handle, segment.start, segment.end - segment.start,
                                      data, &salvage->lost);
    return (int)MIN(count, 0);
}

static int give_slice(void *context, struct range slice, void *data)
{
    struct salvage *salvage = context;
    uint32_t segment_size = volume_info(salvage->job->volume).segment_size;
    int err = 0;

    for (uint64_t at = slice.start; at < MIN(slice.end, salvage->size) && !err;
         at += segment_size) {
        struct range segment = {at, MIN(at + segment_size, slice.end)};
        if (file_next_bad(handle_file(salvage->handle), at).start < segment.end)
            err = fetch_segment(salvage, segment, (char *)data + (at - slice.start));
    }
    return err ? err : give_bytes(salvage, slice, data);
}

/*
 * What was added outside the mount has no sums, so the check does not reach it. Reading starts at a
 * sector, but the checked bytes of that one must not be replaced.
 */
static int give_excess(struct salvage *salvage, uint64_t recorded)
{
    struct pipeline *pipeline = volume_pipeline(salvage->job->volume);
    void *buffer = pipeline_get_buffer(pipeline);
    struct ranges lost = {0};
    int err = 0;

    for (uint64_t at = ROUND_DOWN(recorded, SECTOR_SIZE);
         recorded < salvage->size && at < salvage->size && !err; at += HANDLE_MAX_IO) {
        ssize_t count = handle_read_unchecked(
            salvage->handle, at, MIN(HANDLE_MAX_IO, salvage->size - at), buffer, &lost);
        uint64_t start = MAX(at, recorded);
        err = count < 0 ? (int)count
                        : give_bytes(salvage, (struct range){start, at + (size_t)count},
                                     (char *)buffer + (start - at));
    }
    for (size_t i = 0; i < lost.count; i++)
        ranges_add(&salvage->lost, MAX(lost.items[i].start, recorded), lost.items[i].end);
    ranges_clear(&lost);
    pipeline_put_buffer(pipeline, buffer);
    return err;
}

/* Of the byte at `run->start`, or DOUBT_COUNT for none. Ends `run` where that may change. */
static enum doubt doubt_at(const struct ranges doubts[], struct range *run)
{
    for (enum doubt doubt = 0; doubt < DOUBT_COUNT; doubt++) {
        const struct range *next = ranges_next(&doubts[doubt], run->start);
        if (next && next->start <= run->start) {
            run->end = MIN(run->end, next->end);
            return doubt;
        }
        run->end = next ? MIN(run->end, next->start) : run->end;
    }
    return DOUBT_COUNT;
}

static json_object *range_json(struct range range)
{
    json_object *object = json_object_new_object();

    json_set_int(object, "offset", (int64_t)range.start);
    json_set_int(object, "length", (int64_t)(range.end - range.start));
    return object;
}

static void add_untrusted(json_object *event, const struct salvage *salvage,
                          const struct file_status *status)
{
    const struct ranges doubts[DOUBT_COUNT] = {
        [DOUBT_ZEROS] = salvage->lost,
        [DOUBT_SUSPECT] = {&(struct range){0, TO_THE_END}, status->expected},
        [DOUBT_ADDED] = {&(struct range){status->size, TO_THE_END}, 1},
        [DOUBT_MISMATCH] = status->finding.ranges,
        [DOUBT_UNRECORDED] = salvage->unrecorded,
    };
    json_object *list = json_object_new_array();

    for (struct range run = {0}; run.end < salvage->size;) {
        run = (struct range){run.end, salvage->size};
        enum doubt doubt = doubt_at(doubts, &run);
        if (doubt == DOUBT_COUNT)
            continue;
        json_object *range = range_json(run);
        json_set_text(range, "holds", doubt_names[doubt]);
        json_object_array_add(list, range);
    }
    json_object_object_add(event, "untrusted", list);
    if (status->size > salvage->size && !status->expected)
        json_object_object_add(event, "lost",
                               range_json((struct range){salvage->size, status->size}));
}

static int tell_outcome(struct salvage *salvage, const char *path)
{
    struct job *job = salvage->job;
    struct file_status status = file_status(handle_file(salvage->handle));
    int err = give_excess(salvage, salvage->is_unchecked ? 0 : status.size);

    if (salvage->is_unchecked) {
        ranges_add(&salvage->unrecorded, 0, TO_THE_END);
        status.size = salvage->size;
    }
    for (const struct range *run = ranges_next(&salvage->healed, 0); run;
         run = ranges_next(&salvage->healed, run->end))
        ranges_remove(&status.finding.ranges, run->start, run->end);
    if (!err)
        err = give(job, "size", salvage->size, NULL, 0);
    if (!err) {
        json_object *event = file_event(job, path, 0, status.state, &status.finding);
        json_set_text(event, "type", "salvaged");
        json_set_int(event, "bytes", (int64_t)salvage->size);
        if (salvage->lost.count)
            json_object_object_add(event, "unreadable", ranges_json(&salvage->lost));
        if (salvage->healed.count)
            json_object_object_add(event, "healed", ranges_json(&salvage->healed));
        add_untrusted(event, salvage, &status);
        job_emit(job, event);
    }
    if (state_is_finding(status.state))
        job->result |= JOB_FINDINGS;
    ranges_clear(&status.finding.ranges);
    return err;
}

static int salvage_file(struct job *job, const char *path, struct handle *handle, bool is_unchecked)
{
    struct inode inode;
    int err = handle_stat(handle, &inode);

    if (err)
        return err;

    struct salvage salvage = {job, handle, (uint64_t)inode.st.st_size,
                              .is_unchecked = is_unchecked};
    err = note_unrecorded(&salvage);
    if (!err)
        err = give(job, "mode", inode.st.st_mode & ACCESSPERMS, NULL, 0);
    if (!err && !is_unchecked)
        err = check_whole(job, handle, give_slice, &salvage);
    if (!err)
        err = tell_outcome(&salvage, path);
    ranges_clear(&salvage.lost);
    ranges_clear(&salvage.healed);
    ranges_clear(&salvage.unrecorded);
    return err;
}

void salvage_job(struct job *job)
{
    const char *path = job->paths[0];
    struct handle *handle;
    bool is_unchecked = check_would_forestall_adoption(job, path);
    int err = check_open(job, path, OPEN_UNLEARNING | (is_unchecked ? OPEN_BLINDLY : 0), &handle);

    if (!err) {
        err = salvage_file(job, path, handle, is_unchecked);
        handle_close(handle);
    }
    if (err == -ECANCELED)
        job_error(job, path, "was not copied to its end");
    else if (err)
        job_errno(job, path, err);
}
