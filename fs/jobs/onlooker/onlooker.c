#include "fs/jobs/onlooker/onlooker.h"

#include <string.h>

#include "fs/jobs/manifest/export.h"
#include "fs/jobs/onlooker/inside.h"
#include "fs/jobs/owner/door.h"
#include "fs/jobs/show.h"

/* What a request may have that takes a change to the catalog, or a look at all of it. */
static const struct {
    const char *key, *option;
} owners_options[] = {
    {"max_time", "--max-time"},   {"max_bytes", "--max-bytes"}, {"older_than", "--older-than"},
    {"deep", "--deep"},           {"status", "--metrics"},      {"shard", "--shard"},
    {"part_size", "--part-size"},
};

/* Of a file that is ignored, the answer has only the state. */
static void complete_show_event(json_object *event, const char *path)
{
    json_set_text(event, "type", "show");
    json_set_name(event, "path", path);
    if (!json_object_is_type(json_object_object_get(event, "sums"), json_type_object))
        json_object_object_add(event, "sums", json_object_new_object());
}

static void onlooker_show(struct onlooker *onlooker)
{
    struct job *job = &onlooker->job;

    for (size_t i = 0; i < job->path_count; i++) {
        const char *path = job->paths[i];
        AUTO_CLOSE int fd = onlooker_open(onlooker, path);
        AUTO_JSON json_object *event = NULL;
        int err = fd < 0 ? fd : onlooker_ask(fd, DOOR_SHOW, 0, &event);
        if (fd == -ENOENT) {
            job_error(job, path, "no such regular file");
        } else if (err || (!json_text(event, "map") && answered_state(event) != STATE_IGNORED)) {
            show_failed(job, path, err && err != -EISDIR ? err : -ENOENT);
        } else {
            complete_show_event(event, path);
            job->result |= state_is_finding(answered_state(event)) ? JOB_FINDINGS : 0;
            job_emit(job, json_object_get(event));
        }
    }
}

static bool is_own_output(json_object *request, const struct readable *file)
{
    AUTO_FREE char *skip = json_name(request, "skip");

    return skip && !strcmp(skip, file->path) &&
           file->st.st_ino == (ino_t)json_int(request, "skip_inode");
}

static void export_readable(void *context, const struct readable *file)
{
    struct exporting *e = context;
    AUTO_JSON json_object *record = NULL;
    struct fixity fixity;
    struct error error;

    if (is_own_output(e->job->request, file))
        return;

    int err = onlooker_ask(file->fd, DOOR_RECORD, 0, &record);
    if (!err)
        err = fixity_from_json(record, &fixity, &error);
    if (err) {
        job_errno(e->job, file->path, err);
        return;
    }
    if (!json_array(record, "kept")) {
        e->unsummed += answered_state(record) == STATE_NEW;
        e->has_ignored |= answered_state(record) == STATE_IGNORED;
        return;
    }
    if (!e->kept) {
        e->kept = checksum_names_from_json(json_array(record, "kept"));
        export_announce(e);
    }
    export_file(e, file->path,
                &(struct file_status){.state = answered_state(record),
                                      .size = fixity.size,
                                      .summed = json_flag(record, "summed"),
                                      .expected = json_flag(record, "expected"),
                                      .sums = fixity.sums,
                                      .recorded = json_int(record, "recorded"),
                                      .verified = json_int(record, "verified")});
}

static void onlooker_export(struct onlooker *onlooker)
{
    struct exporting e = {&onlooker->job};

    onlooker_walk(onlooker, false, export_readable, &e);
    if (e.files || e.unsummed || !onlooker->job.result)
        export_conclude(&e, 0);
}

static bool has_owners_option(struct job *job)
{
    for (size_t i = 0; i < ARRAY_SIZE(owners_options); i++) {
        json_object *value = json_object_object_get(job->request, owners_options[i].key);
        if (value && (json_object_get_boolean(value) || json_object_is_type(value, json_type_int)))
            job_error(job, NULL, "%s " OWNERS_ONLY, owners_options[i].option);
    }
    return job->result;
}

static void run_job(struct onlooker *onlooker)
{
    const char *name = json_text(onlooker->job.request, "job");

    if (!strcmp(name, "show"))
        onlooker_show(onlooker);
    else if (!strcmp(name, "export"))
        onlooker_export(onlooker);
    else if (!strcmp(name, "scrub"))
        onlooker_scrub(onlooker);
    else
        job_error(&onlooker->job, onlooker->job.paths[0],
                  "this " OWNERS_ONLY ". Other users can run crcfs-verify, and crcfs-ctl show and "
                  "export, on the files that they may read");
}

int onlooker_run(const char *mount, json_object *request, const struct sink *sink)
{
    struct onlooker onlooker = {.mount = mount};

    if (job_begin(&onlooker.job, request, sink) && !has_owners_option(&onlooker.job))
        run_job(&onlooker);
    return job_end(&onlooker.job);
}
