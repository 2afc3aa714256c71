/*
 * The findings that the catalog holds, without reading any file.
 *
 * Request: "history", for closed ones too. Events: "file", with "closed" and "reason" if it is.
 */
#include "fs/jobs/findings.h"

int job_included_name(struct job *job, int64_t id, struct entry *name, char **path)
{
    int err;

    do
        err = volume_next_name(job->volume, id, name, path);
    while (!err && !job_includes(job, *path));
    return err;
}

void job_each_finding(struct job *job, finding_visitor *visit, void *context)
{
    int64_t id = 0;
    int err;

    while (!(err = volume_next_finding(job->volume, id, &id))) {
        AUTO_FREE char *path = NULL;
        struct file_status status;
        struct entry name = {0};
        if (!(err = job_included_name(job, id, &name, &path)))
            err = entry_status(job->volume, &name, &status);
        if (err && err != -ENOENT)
            job_errno(job, path ? path : "", err);
        if (err)
            continue;
        if (state_is_finding(status.state))
            visit(context, path, id, &status);
        ranges_clear(&status.finding.ranges);
    }
    if (err != -ENOENT)
        job_errno(job, "", err);
}

static void list_finding(void *context, const char *path, int64_t id,
                         const struct file_status *status)
{
    struct job *job = context;

    job->result |= JOB_FINDINGS;
    job_emit(job, file_event(job, path, id, status->state, &status->finding));
}

void job_list_findings(struct job *job)
{
    job_each_finding(job, list_finding, job);
}

static json_object *finding_event(struct job *job, const char *path, int64_t id,
                                  const struct finding *finding)
{
    json_object *event = file_event(job, path, id, finding->state, finding);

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
    bool is_still_open = closed->sums.partial && closed->finding.state != STATE_HEALED;

    if (job_includes(job, closed->path) && !is_still_open) {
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
    int err = history ? volume_walk_history(job->volume, list_closed, job) : 0;

    if (err)
        job_errno(job, "", err);
    for (size_t i = 0; i < job->path_count && !history; i++) /* history outlives its paths */
        job_path_exists(job, job->paths[i]);
    job_each_finding(job, list_open, job);
}
