/*
 * Hands the tool all that the disk has of one file, good or bad, and says which is which.
 *
 * Questions: first the file's "mode"; then its bytes, each at an "offset"; and last its "size".
 * Events: "salvaged", with the "ranges" that are bad, any that are "unreadable" among them,
 * and those that were "healed" on the way.
 */
#include "fs/jobs/check.h"
#include "fs/volume/content/heal.h"

struct salvage {
    struct job *job;
    struct handle *handle;
    uint64_t size;      /* on the disk */
    struct ranges lost; /* sectors that cannot be read, and are given as zeros */
    struct ranges healed;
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

/* What was added outside the mount has no sums, so the check does not reach it. */
static int give_excess(struct salvage *salvage, uint64_t recorded)
{
    struct pipeline *pipeline = volume_pipeline(salvage->job->volume);
    void *buffer = pipeline_get_buffer(pipeline);
    int err = 0;

    for (uint64_t at = ROUND_DOWN(recorded, SECTOR_SIZE);
         recorded < salvage->size && at < salvage->size && !err; at += HANDLE_MAX_IO) {
        ssize_t count = handle_read_unchecked(
            salvage->handle, at, MIN(HANDLE_MAX_IO, salvage->size - at), buffer, &salvage->lost);
        err = count < 0 ? (int)count
                        : give_bytes(salvage, (struct range){at, at + (size_t)count}, buffer);
    }
    pipeline_put_buffer(pipeline, buffer);
    return err;
}

static int tell_outcome(struct salvage *salvage, const char *path)
{
    struct job *job = salvage->job;
    struct file_status status = file_status(handle_file(salvage->handle));
    int err = give_excess(salvage, status.size);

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
        job_emit(job, event);
    }
    if (state_is_finding(status.state))
        job->result |= JOB_FINDINGS;
    ranges_clear(&status.finding.ranges);
    return err;
}

static int salvage_file(struct job *job, const char *path, struct handle *handle)
{
    struct inode inode;
    int err = handle_stat(handle, &inode);

    if (err)
        return err;

    struct salvage salvage = {job, handle, (uint64_t)inode.st.st_size};
    err = give(job, "mode", inode.st.st_mode & ACCESSPERMS, NULL, 0);
    if (!err)
        err = check_whole(job, handle, give_slice, &salvage);
    if (!err)
        err = tell_outcome(&salvage, path);
    ranges_clear(&salvage.lost);
    ranges_clear(&salvage.healed);
    return err;
}

void salvage_job(struct job *job)
{
    const char *path = job->paths[0];
    struct handle *handle;
    int err = check_open(job, path, &handle);

    if (!err) {
        err = salvage_file(job, path, handle);
        handle_close(handle);
    }
    if (err == -ECANCELED)
        job_error(job, path, "was not copied to its end");
    else if (err)
        job_errno(job, path, err);
}
