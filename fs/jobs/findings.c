/*
 * The findings that the catalog holds, without reading any file.
 *
 * Request: "history", for closed ones too. Events: "file", with "closed" and "reason" if it is.
 */
#include "fs/jobs/job.h"

static json_object *finding_event(struct job *job, const char *path, int64_t id,
                                  const struct finding *finding)
{
    json_object *event = file_event(job, path, id, finding->state, &finding->ranges);

    json_set_time(event, "first_seen", finding->first_seen);
    json_set_time(event, "last_verified", finding->last_verified);
    return event;
}

static void list_open(void *context, const char *path, int64_t id, const struct file_status *status)
{
    struct job *job = context;

    job->result |= JOB_FINDINGS;
    job_emit(job, finding_event(job, path, id, &status->finding));
}

static int list_closed(void *job, const struct closed_finding *closed)
{
    if (job_includes(job, closed->path)) {
        json_object *event = finding_event(job, closed->path, 0, &closed->finding);
        json_set_time(event, "closed", closed->closed);
        json_set_text(event, "reason", closed->reason);
        job_emit(job, event);
    }
    return 0;
}

void findings_job(struct job *job)
{
    bool history = json_flag(job->request, "history");
    int err = history ? catalog_walk_history(job->catalog, list_closed, job) : 0;

    if (err)
        job_errno(job, "", err);
    for (size_t i = 0; i < job->path_count && !history; i++) /* history outlives its paths */
        job_path_exists(job, job->paths[i]);
    job_each_finding(job, list_open, job);
}
