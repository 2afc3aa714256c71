#include "fs/jobs/onlooker/onlooker.h"

#include <string.h>

#include "fs/jobs/manifest/export.h"
#include "fs/jobs/onlooker/inside.h"
#include "fs/jobs/owner/door.h"

/*
 * The members of a request that are obeyed here, or ask for nothing that is not done anyway. Others
 * take a change to the catalog or a look at all of it, and are refused.
 */
static const char *const known_members[] = {
    "job",      "paths",  "announce",    "cached",     "engine", "etag",      "exclude",
    "findings", "format", "mark_fresh",  "progress",   "rate",   "read_only", "report",
    "shards",   "skip",   "skip_base64", "skip_inode", "sum",    "threads",   "verbose",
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
        } else if (fd == -EISDIR) {
            job_error(job, path, "is a directory; name the files in it, or use crcfs-ctl export");
        } else if (err) {
            onlooker_failed(job, path, err);
        } else if (!json_text(event, "map") && answered_state(event) != STATE_IGNORED) {
            job_error(
                job, path,
                "has no sums yet; the volume's owner or root records those with crcfs-verify");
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

static int export_readable(void *context, const struct readable *file)
{
    struct exporting *e = context;
    AUTO_JSON json_object *record = NULL;
    struct fixity fixity;
    struct error error;

    if (is_own_output(e->job->request, file))
        return 0;

    int err = onlooker_ask(file->fd, DOOR_RECORD, 0, &record);
    if (!err)
        err =
            json_flag(record, "withheld") ? -EINHERITED : fixity_from_json(record, &fixity, &error);
    if (err && err != -ESTALE)
        job_errno(e->job, file->path, err);
    if (err)
        return err == -ESTALE ? err : 0;
    if (!json_array(record, "kept")) {
        e->unsummed += answered_state(record) == STATE_NEW;
        e->has_ignored |= answered_state(record) == STATE_IGNORED;
        return 0;
    }
    if (!e->kept) {
        e->kept = checksum_names_from_json(json_array(record, "kept"));
        export_announce(e);
    }

    enum state state = answered_state(record); /* a file that is open is missing no more */
    export_file(e, file->path,
                &(struct file_status){.state = state == STATE_MISSING ? STATE_OK : state,
                                      .size = fixity.size,
                                      .summed = json_flag(record, "summed"),
                                      .expected = json_flag(record, "expected"),
                                      .sums = fixity.sums,
                                      .recorded = json_int(record, "recorded"),
                                      .verified = json_int(record, "verified")});
    return 0;
}

static void onlooker_export(struct onlooker *onlooker)
{
    struct exporting e = {&onlooker->job};

    if (onlooker_walk(onlooker, false, export_readable, &e))
        e.has_ignored = true;
    if (e.files || e.unsummed || !onlooker->job.result)
        export_conclude(&e, 0);
}

static bool is_known(const char *key)
{
    for (size_t i = 0; i < ARRAY_SIZE(known_members); i++)
        if (!strcmp(key, known_members[i]))
            return true;
    return false;
}

/* An option's member is named as it is, but for one. */
static void refuse_option(struct job *job, const char *key)
{
    AUTO_FREE char *option = xstrdup(!strcmp(key, "status") ? "metrics" : key);

    for (char *c = option; (c = strchr(c, '_'));)
        *c = '-';
    job_error(job, NULL, "--%s " OWNERS_ONLY, option);
}

static bool has_owners_option(struct job *job)
{
    json_object_object_foreach(job->request, key, value) {
        bool is_off =
            json_object_is_type(value, json_type_boolean) && !json_object_get_boolean(value);
        if (!is_off && !is_known(key))
            refuse_option(job, key);
    }
    return job->result;
}

static void run_job(struct onlooker *onlooker)
{
    const char *name = json_text(onlooker->job.request, "job");
    void (*run)(struct onlooker *) = !strcmp(name, "show")     ? onlooker_show
                                     : !strcmp(name, "export") ? onlooker_export
                                     : !strcmp(name, "scrub")  ? onlooker_scrub
                                                               : NULL;

    if (!run)
        job_error(&onlooker->job, onlooker->job.paths[0],
                  "this " OWNERS_ONLY ". Other users can run crcfs-verify, and crcfs-ctl show and "
                  "export, on the files that they may read");
    else if (!has_owners_option(&onlooker->job))
        run(onlooker);
}

int onlooker_run(const char *mount, json_object *request, const struct sink *sink)
{
    struct onlooker onlooker = {.mount = mount};

    if (job_begin(&onlooker.job, request, sink))
        run_job(&onlooker);
    return job_end(&onlooker.job);
}
