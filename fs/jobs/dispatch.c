#include "fs/jobs/dispatch.h"

#include <string.h>

static const struct job_kind kinds[] = {
    {"scrub", scrub_job, ACCESS_WRITE, .is_long = true, .takes_priority = true},
    {"status", status_job, ACCESS_WRITE_IF_POSSIBLE},
    {"findings", findings_job, ACCESS_WRITE_IF_POSSIBLE},
    {"snapshot", snapshot_job, ACCESS_WRITE_IF_POSSIBLE},
    {"export", export_job, ACCESS_WRITE_IF_POSSIBLE},
    {"import", import_job, ACCESS_WRITE, .is_long = true},
    {"bag", bag_job, ACCESS_WRITE_IF_POSSIBLE, .is_long = true},
    {"audit", trail_job, ACCESS_WRITE_IF_POSSIBLE},
    {"accept", accept_job, ACCESS_WRITE},
    {"repair", repair_job, ACCESS_WRITE, .is_long = true},
    {"salvage", salvage_job, ACCESS_WRITE_IF_POSSIBLE, .is_long = true},
    {"show", show_job, ACCESS_WRITE_IF_POSSIBLE},
    {"set", set_job, ACCESS_WRITE_IF_POSSIBLE},
};

const struct job_kind *job_find(const char *name)
{
    for (size_t i = 0; name && i < ARRAY_SIZE(kinds); i++)
        if (!strcmp(name, kinds[i].name))
            return &kinds[i];
    return NULL;
}

static bool read_paths(struct job *job)
{
    json_object *paths = json_array(job->request, "paths");
    bool valid = true;

    job->path_count = json_length(paths);
    job->paths = xcalloc(job->path_count, sizeof(char *));
    for (size_t i = 0; i < job->path_count; i++) {
        AUTO_FREE char *typed = json_name(json_object_array_get_idx(paths, i), "path");
        job->paths[i] = typed ? volume_spell(job->volume, typed) : NULL;
        valid &= typed != NULL;
    }
    return valid && job->path_count;
}

int job_run(struct volume *volume, const char *mountpoint, json_object *request,
            const struct sink *sink)
{
    const struct job_kind *kind = job_find(json_text(request, "job"));
    struct job job = {
        .volume = volume,
        .request = request,
        .mountpoint = mountpoint,
        .sink = sink,
        .cancel = {sink->cancelled, sink->context},
        .emitting = PTHREAD_MUTEX_INITIALIZER,
    };
    const char *catalog_path = volume_info(volume).catalog_path;
    AUTO_FREE char *db = json_name(request, "db");

    if (!read_paths(&job) || !kind)
        job_error(
            &job, NULL,
            "the volume's owner does not know this request; if crcfs was upgraded, mount it again");
    else if (db && strcmp(db, catalog_path) != 0)
        job_error(&job, "", "is in use with the catalog %s, not %s; leave out --db, or unmount it",
                  quoted(catalog_path), quoted(db));
    else if (volume_failure(volume))
        job_error(&job, "", "has been read-only since an error (%s); mount it again to recover",
                  error_text(volume_failure(volume)));
    else
        kind->run(&job);

    int err = kind && kind->access == ACCESS_WRITE && !volume_failure(volume)
                  ? volume_checkpoint(volume)
                  : 0;
    if (err)
        job_error(&job, "", "cannot store the results in the catalog: %s", error_text(err));
    for (size_t i = 0; i < job.path_count; i++)
        free(job.paths[i]);
    free(job.paths);
    return job.result;
}
