/*
 * The auditor's trail: what the catalog has seen happen under the job's paths. It reads no file.
 *
 * Events: each "scrub" that touched them, oldest first; each "file"; and each "change", oldest
 * first, which is a row of the history.
 */
#include <string.h>

#include "common/path.h"
#include "fs/jobs/job.h"

struct telling {
    struct job *job;
    uint64_t files, changes;
};

static bool concerns(const struct job *job, const char *scrubbed)
{
    for (size_t i = 0; i < job->path_count; i++)
        if (path_below(job->paths[i], scrubbed))
            return true;
    return job_includes(job, scrubbed);
}

static json_object *scrub_event(const struct job *job, const struct logged_scrub *scrub)
{
    json_object *event = event_new("scrub", scrub->path);

    if (!path_below(scrub->path, job->top)) /* its path will be given as that of the part */
        json_set_bool(event, "wider", true);
    json_set_time(event, "started", scrub->run.started / US_PER_S);
    json_set_time(event, "ended", scrub->run.ended);
    json_set_bool(event, "complete", scrub->run.complete);
    json_set_bool(event, "selective", scrub->is_selective);
    json_set_bool(event, "deep", scrub->is_deep);
    json_set_int(event, "files", (int64_t)scrub->run.files);
    json_set_int(event, "bytes", (int64_t)scrub->run.bytes);
    json_set_int(event, "findings", (int64_t)scrub->findings);
    json_set_int(event, "healed", (int64_t)scrub->healed);
    json_set_int(event, "without_digest", (int64_t)scrub->undigested);
    return event;
}

static int list_scrubs(struct job *job)
{
    struct logged_scrub scrub = {0};
    int err;

    while (!(err = volume_next_logged_scrub(job->volume, &scrub)))
        if (concerns(job, scrub.path))
            job_emit(job, scrub_event(job, &scrub));
    return err == -ENOENT ? 0 : err;
}

static int list_file(void *telling, const struct entry *entry, const char *path)
{
    struct telling *t = telling;
    struct file_status status;
    int err =
        entry->is_dir && !entry->damaged ? -ENOENT : entry_status(t->job->volume, entry, &status);

    if (err && err != -ENOENT)
        job_errno(t->job, path, err);
    if (err)
        return 0;

    json_object *event = file_event(t->job, path, 0, status.state, &status.finding);
    struct fixity fixity = status_fixity(&status);
    fixity_to_json(event, &fixity);
    json_set_time(event, "recorded", status.recorded);
    json_set_time(event, "written", status.mtime / NS_PER_S);
    json_set_time(event, "verified", status.verified);
    if (state_is_finding(status.state)) {
        json_set_time(event, "first_seen", status.finding.first_seen);
        t->job->result |= JOB_FINDINGS;
    }
    job_emit(t->job, event);
    ranges_clear(&status.finding.ranges);
    return ++t->files % 256 == 0 && job_cancelled(t->job) ? -ECANCELED : 0;
}

static void add_fixity(json_object *event, const char *key, const struct fixity *fixity)
{
    json_object *object = fixity->sums.known ? json_object_new_object() : NULL;

    if (object)
        fixity_to_json(object, fixity);
    json_object_object_add(event, key, object);
}

/* Whether one of its record's names is the job's. Gives one, if the path of the time is none. */
static bool follow(struct job *job, const struct closed_finding *closed, char **now)
{
    AUTO_FREE char *path = NULL;
    struct entry name = {0};
    bool included = false, renamed = true;

    while (!volume_next_name(job->volume, closed->record, &name, &path)) {
        renamed &= strcmp(path, closed->path) != 0;
        if (!included) {
            free(*now);
            *now = xstrdup(path);
            included = job_includes(job, path);
        }
    }
    if (!renamed) {
        free(*now);
        *now = NULL;
    }
    return included;
}

/* A file's trail follows it through renames, and a path's outlasts its file. */
static int list_change(void *telling, const struct closed_finding *closed)
{
    struct telling *t = telling;
    AUTO_FREE char *now = NULL;
    bool is_here_now = volume_still_has(t->job->volume, closed) && follow(t->job, closed, &now);

    if (!is_here_now && !job_includes(t->job, closed->path))
        return 0;

    json_object *event =
        file_event(t->job, closed->path, 0, closed->finding.state, &closed->finding);
    json_set_text(event, "type", "change");
    json_set_text(event, "action", closed->reason);
    json_set_time(event, "time", closed->closed);
    json_set_time(event, "first_seen", closed->finding.first_seen);
    json_set_time(event, "last_verified", closed->finding.last_verified);
    if (now)
        json_set_name(event, "path_now", now);
    json_set_bool(event, "partial", closed->sums.partial);
    add_fixity(event, "before", &closed->sums.before);
    add_fixity(event, "after", &closed->sums.after);
    job_emit(t->job, event);
    return ++t->changes % 256 == 0 && job_cancelled(t->job) ? -ECANCELED : 0;
}

void trail_job(struct job *job)
{
    struct telling t = {job};
    int err = list_scrubs(job);

    for (size_t i = 0; i < job->path_count && err != -ECANCELED; i++) {
        int failed = volume_walk(job->volume, job->paths[i], list_file, &t);
        err = failed && failed != -ENOENT ? failed : err;
    }

    int failed = err == -ECANCELED ? 0 : volume_walk_history(job->volume, list_change, &t);
    if (err || failed)
        job_errno(job, "", err ? err : failed);
    for (size_t i = 0; i < job->path_count && !t.changes; i++)
        job_path_exists(job, job->paths[i]);
}
