/*
 * Hands the tool all that the disk has of one file, good or bad, and says which is which.
 *
 * Questions: first the file's "mode"; then its bytes, each at an "offset"; and last its "size".
 * Events: "salvaged", with the "ranges" that are bad.
 */
#include "fs/jobs/check.h"

struct salvage {
    struct job *job;
    uint64_t size; /* on the disk */
};

static int give(struct job *job, const char *key, uint64_t value, void *data, size_t size)
{
    json_object *about = json_object_new_object();

    json_set_int(about, key, (int64_t)value);
    return job_ask(job, (struct question){about, data, size}) < 0 ? -ECANCELED : 0;
}

static int give_slice(void *context, struct range slice, void *data)
{
    const struct salvage *salvage = context;
    uint64_t end = MIN(slice.end, salvage->size);

    return slice.start < end ? give(salvage->job, "offset", slice.start, data, end - slice.start)
                             : 0;
}

/* What was added outside the mount has no sums, so the check does not reach it. */
static int give_excess(struct salvage *salvage, struct handle *handle, uint64_t recorded)
{
    struct pipeline *pipeline = volume_pipeline(salvage->job->volume);
    void *buffer = pipeline_get_buffer(pipeline);
    int err = 0;

    for (uint64_t at = ROUND_DOWN(recorded, SEGMENT_SIZE_MIN);
         recorded < salvage->size && at < salvage->size && !err; at += HANDLE_MAX_IO) {
        ssize_t count = handle_read_unchecked(handle, at, HANDLE_MAX_IO, buffer);
        err = count < 0 ? (int)count
                        : give_slice(salvage, (struct range){at, at + (size_t)count}, buffer);
    }
    pipeline_put_buffer(pipeline, buffer);
    return err;
}

static int salvage_file(struct job *job, const char *path, struct handle *handle)
{
    struct inode inode;
    int err = handle_stat(handle, &inode);

    if (err)
        return err;

    struct salvage salvage = {job, (uint64_t)inode.st.st_size};
    if ((err = give(job, "mode", inode.st.st_mode & ACCESSPERMS, NULL, 0)) ||
        (err = check_whole(job, handle, give_slice, &salvage)))
        return err;

    struct file_status status = file_status(handle_file(handle));
    if (!(err = give_excess(&salvage, handle, status.size)) &&
        !(err = give(job, "size", salvage.size, NULL, 0))) {
        json_object *event = file_event(job, path, 0, status.state, &status.finding.ranges);
        json_set_text(event, "type", "salvaged");
        json_set_int(event, "bytes", (int64_t)salvage.size);
        job_emit(job, event);
    }
    if (state_is_finding(status.state))
        job->result |= JOB_FINDINGS;
    ranges_clear(&status.finding.ranges);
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
