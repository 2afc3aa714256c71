/*
 * Hands the tool the checked bytes of every file under a path, with their digests, for a bag.
 *
 * A bag that lacked a file would still be valid, so the first finding or error ends the job.
 *
 * Request: "digests", or else the volume's are taken. Each question has a "path", relative to the
 * job's: first with bytes and their "offset", which may go back to 0; and last with "size", "mode",
 * "mtime" and the digests. Events: "file", for each finding.
 */
#include "fs/jobs/findings.h"
#include "fs/jobs/walker.h"
#include "fs/volume/content/digests.h"

struct bagging {
    struct job *job;
    checksum_set digests;
    const char *name; /* of the file in hand */
};

static int give(struct job *job, json_object *about, void *data, size_t size)
{
    return job_ask(job, (struct question){about, data, size}) < 0 ? -ECANCELED : 0;
}

static int give_slice(void *bagging, struct range slice, void *data)
{
    struct bagging *b = bagging;
    json_object *about = event_new("bytes", b->name);

    json_set_int(about, "offset", (int64_t)slice.start);
    return give(b->job, about, data, slice.end - slice.start);
}

static int give_file(struct bagging *b, struct handle *handle)
{
    struct reading reading = {b->digests, true, &b->job->cancel, give_slice, b};
    struct fixity fixity;
    int err = handle_fixity(handle, &reading, &fixity);

    if (!err)
        err = handle_conclude(handle, &b->job->cancel);
    if (err)
        return err;

    struct record record = file_view(handle_file(handle)).record;
    struct timespec mtime = time_from_ns(record.stamp.mtime, record.far_mtime);
    json_object *about = event_new("end", b->name);
    fixity.sums.known &= b->digests;
    fixity_to_json(about, &fixity);
    json_set_int(about, "mode", record.mode);
    json_set_int(about, "mtime", mtime.tv_sec);
    json_set_int(about, "mtime_ns", mtime.tv_nsec);
    return give(b->job, about, NULL, 0);
}

static void bag_file(struct bagging *b, const struct found_file *found)
{
    struct job *job = b->job;
    struct open_options options = {OPEN_DAMAGED | OPEN_NOATIME | OPEN_UNCACHED,
                                   .cancel = job->cancel};
    struct handle *handle;
    int err = found_file_open(job, found, options, &handle);

    b->name = job_relative(job, found->path);
    if (!err) {
        err = give_file(b, handle);
        handle_close(handle);
    }
    if (err == -EDAMAGE)
        job->result |= JOB_FINDINGS;
    else if (err == -ECANCELED)
        job->result |= JOB_TROUBLE;
    else if (err)
        job_errno(job, found->path, err);
}

void bag_job(struct job *job)
{
    struct bagging b = {job, checksum_names_from_json(json_array(job->request, "digests"))};
    struct found_file found;

    b.digests = b.digests ? b.digests : volume_info(job->volume).digests;
    b.digests = b.digests ? b.digests : SUM_BIT(DIGEST_SHA512); /* as RFC 8493 advises */
    if (job_path_exists(job, job->paths[0]))
        job_list_findings(job);
    if (job->result)
        return;

    struct walker *walker = walker_open(job, false);
    while (!job->result && !job_cancelled(job) && !walker_other_volume(walker) &&
           walker_next(walker, &found)) {
        bag_file(&b, &found);
        found_file_clear(&found);
    }
    if (walker_other_volume(walker))
        job_error(job, walker_other_volume(walker),
                  "the bag would lack its files; move it out, and bag it by itself");
    if (walker_ignored(walker) && !job->result)
        job_warning(job, job->paths[0], "what the volume's rules ignore is left out of the bag");
    if (!job->result && !job_cancelled(job))
        walker_find_missing(walker);
    walker_close(walker);
    if (job_cancelled(job))
        job->result |= JOB_TROUBLE;
    job_list_findings(job);
}
