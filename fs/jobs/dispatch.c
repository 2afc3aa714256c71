#include "fs/jobs/dispatch.h"

#include <string.h>

#include "fs/jobs/rules.h"
#include "fs/volume/home/backups.h"
#include "fs/volume/upkeep/upkeep.h"

static bool always(json_object *request)
{
    (void)request;
    return true;
}

static bool unless_dry(json_object *request)
{
    return !json_flag(request, "dry_run");
}

static bool given_settings(json_object *request)
{
    return json_length(json_array(request, "settings"));
}

static bool given_rules(json_object *request)
{
    AUTO_FREE char *text = json_name(request, "text");

    return text;
}

static const struct job_kind kinds[] = {
    {"scrub", scrub_job, ACCESS_WRITE, .is_long = true, .takes_priority = true,
     .works_on_part = true},
    {"status", status_job, ACCESS_WRITE_IF_POSSIBLE, .works_on_part = true},
    {"findings", findings_job, ACCESS_WRITE_IF_POSSIBLE, .works_on_part = true},
    {"snapshot", snapshot_job, ACCESS_WRITE_IF_POSSIBLE},
    {"export", export_job, ACCESS_WRITE_IF_POSSIBLE, .works_on_part = true,
     .has_relative_events = true},
    {"import", import_job, ACCESS_WRITE, .is_long = true, .works_on_part = true,
     .decides = unless_dry},
    {"bag", bag_job, ACCESS_WRITE_IF_POSSIBLE, .is_long = true, .works_on_part = true,
     .has_relative_questions = true},
    {"audit", trail_job, ACCESS_WRITE_IF_POSSIBLE, .works_on_part = true},
    {"accept", accept_job, ACCESS_WRITE, .works_on_part = true, .decides = always},
    {"repair", repair_job, ACCESS_WRITE, .is_long = true, .works_on_part = true,
     .decides = unless_dry},
    {"salvage", salvage_job, ACCESS_WRITE_IF_POSSIBLE, .is_long = true, .works_on_part = true},
    {"show", show_job, ACCESS_WRITE_IF_POSSIBLE, .works_on_part = true},
    {"set", set_job, ACCESS_WRITE_IF_POSSIBLE, .decides = given_settings},
    {"rules", rules_job, ACCESS_WRITE_IF_POSSIBLE, .decides = given_rules},
};

const struct job_kind *job_find(const char *name)
{
    for (size_t i = 0; name && i < ARRAY_SIZE(kinds); i++)
        if (!strcmp(name, kinds[i].name))
            return &kinds[i];
    return NULL;
}

static void spell_paths(struct job *job)
{
    for (size_t i = 0; i < job->path_count; i++) {
        AUTO_FREE char *typed = job->paths[i];
        job->paths[i] = volume_spell(job->volume, typed);
    }
}

int job_run(struct volume *volume, const char *mountpoint, json_object *request,
            const struct sink *sink)
{
    const struct job_kind *kind = job_find(json_text(request, "job"));
    const char *catalog_path = volume_info(volume).catalog_path;
    AUTO_FREE char *db = json_name(request, "db");
    struct error error;
    struct job job;
    bool is_known = job_begin(&job, request, sink) && kind;

    job.volume = volume;
    job.mountpoint = mountpoint;
    if (is_known)
        spell_paths(&job);
    if (!is_known)
        job_error(
            &job, NULL,
            "the volume's owner does not know this request; if crcfs was upgraded, mount it again");
    else if (db && strcmp(db, catalog_path) != 0)
        job_error(&job, "", "is in use with the catalog %s, not %s; leave out --db, or unmount it",
                  quoted(catalog_path), quoted(db));
    else if (volume_failure(volume))
        job_error(&job, "", "has been read-only since an error (%s); mount it again to recover",
                  error_text(volume_failure(volume)));
    else if (kind->access == ACCESS_WRITE && volume_check_rules(volume, &error))
        job_error(&job, NULL, "%s", error.text);
    else
        kind->run(&job);

    int err = kind && kind->access == ACCESS_WRITE && !volume_failure(volume)
                  ? volume_checkpoint(volume)
                  : 0;
    if (err)
        job_error(&job, "", "cannot store the results in the catalog: %s",
                  home_explain(volume_upkeep(volume)->home, err).text);
    return job_end(&job);
}
