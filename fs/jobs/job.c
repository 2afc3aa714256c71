#include "fs/jobs/job.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "common/path.h"
#include "fs/volume/home/backups.h"
#include "fs/volume/upkeep/upkeep.h"

static char *name_or_empty(json_object *object, const char *key)
{
    char *name = json_name(object, key);

    return name ? name : xstrdup("");
}

bool job_begin(struct job *job, json_object *request, const struct sink *sink)
{
    json_object *paths = json_array(request, "paths");
    bool valid = json_length(paths);

    *job = (struct job){
        .request = request,
        .paths = xcalloc(json_length(paths), sizeof(char *)),
        .path_count = json_length(paths),
        .top = name_or_empty(request, "top"),
        .top_name = name_or_empty(request, "top_name"),
        .sink = sink,
        .cancel = {sink->cancelled, sink->context},
        .emitting = PTHREAD_MUTEX_INITIALIZER,
    };
    for (size_t i = 0; i < job->path_count; i++) {
        job->paths[i] = json_name(json_object_array_get_idx(paths, i), "path");
        valid &= job->paths[i] != NULL;
    }
    return valid;
}

int job_end(struct job *job)
{
    for (size_t i = 0; i < job->path_count; i++)
        free(job->paths[i]);
    free(job->paths);
    free(job->top);
    free(job->top_name);
    return job->result;
}

bool job_cancelled(struct job *job)
{
    return job->sink->cancelled(job->sink->context);
}

json_object *event_new(const char *type, const char *path)
{
    json_object *event = json_object_new_object();

    json_set_text(event, "type", type);
    if (path)
        json_set_name(event, "path", path);
    return event;
}

void sink_emit(const struct sink *sink, json_object *event)
{
    sink->emit(sink->context, event);
    json_object_put(event);
}

void job_emit(struct job *job, json_object *event)
{
    pthread_mutex_lock(&job->emitting);
    sink_emit(job->sink, event);
    pthread_mutex_unlock(&job->emitting);
}

ssize_t job_ask(struct job *job, struct question question)
{
    pthread_mutex_lock(&job->emitting);
    ssize_t result = job->sink->answer(job->sink->context, &question);
    pthread_mutex_unlock(&job->emitting);
    json_object_put(question.about);
    return result;
}

static void PRINTF_LIKE(4, 0) emit_message(struct job *job, const char *type, const char *path,
                                           const char *format, va_list args)
{
    json_object *event = event_new(type, path);
    struct error message;

    vsnprintf(message.text, sizeof(message.text), format, args);
    json_set_name(event, "message", message.text);
    job_emit(job, event);
}

void job_notice(struct job *job, const char *path, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    emit_message(job, "notice", path, format, args);
    va_end(args);
}

void job_warning(struct job *job, const char *path, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    emit_message(job, "error", path, format, args);
    va_end(args);
}

void job_error(struct job *job, const char *path, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    emit_message(job, "error", path, format, args);
    va_end(args);
    job->result |= JOB_TROUBLE;
}

void job_errno(struct job *job, const char *path, int err)
{
    /* The advice names the volume's backups, which not every tool may know of. */
    const struct home *home = job->volume && !*job->top ? volume_upkeep(job->volume)->home : NULL;

    if (err == -EVANISHED)
        job_error(job, "", "%s", error_text(err));
    else if (!home)
        job_error(job, path, "%s", error_text(err));
    else if (err == -ECATALOG)
        job_error(job, path,
                  "the catalog is damaged here; give up the sums that are lost with crcfs-ctl "
                  "accept; or better, %s",
                  home_restore_advice(home).text);
    else
        job_error(job, path, "%s", home_explain(home, err).text);
}

/*
 * The next open drops them, so the tool is told to make one. A daemon that did it itself would wait
 * for pages that are being read, and if it were stopped or killed just then, wait for ever.
 */
void job_drop_pages(struct job *job, const char *path)
{
    if (job->mountpoint && volume_is_open(job->volume, path))
        job_emit(job, event_new("reopen", path));
}

bool job_includes(const struct job *job, const char *path)
{
    for (size_t i = 0; i < job->path_count; i++)
        if (path_below(path, job->paths[i]))
            return true;
    return false;
}

/* A glob matches whole names, from any depth unless it starts with a slash, and all below them. */
static bool glob_matches(const char *glob, const char *path)
{
    bool anchored = *glob == '/';

    while (fnmatch(glob + anchored, path, FNM_PATHNAME | FNM_LEADING_DIR) != 0) {
        const char *slash = strchr(path, '/');
        if (anchored || !slash)
            return false;
        path = slash + 1;
    }
    return true;
}

bool job_excludes(const struct job *job, const char *path)
{
    json_object *globs = json_array(job->request, "exclude");
    const char *seen = path_below(path, job->top);

    for (size_t i = 0; seen && *seen && i < json_length(globs); i++) {
        AUTO_FREE char *glob = json_name(json_object_array_get_idx(globs, i), "glob");
        if (glob && glob_matches(glob, seen))
            return true;
    }
    return false;
}

const char *job_relative(const struct job *job, const char *path)
{
    const char *below = path_below(path, job->paths[0]);

    return *below ? below : *job->top_name ? job->top_name : basename(path);
}

static int stop_at_file(void *unused, const struct entry *entry, const char *path)
{
    (void)unused, (void)path;
    return !entry->is_dir || entry->damaged;
}

bool job_path_exists(struct job *job, const char *path)
{
    AUTO_NODE struct node *node = NULL;
    struct inode inode;
    int err = volume_resolve(job->volume, path, &node, &inode);

    if (!err && node_type(node) != S_IFDIR && node_type(node) != S_IFREG)
        err = -ENOENT;
    if (err == -ENOENT) { /* a directory may be there only for the files that were adopted away */
        err = volume_walk(job->volume, path, stop_at_file, NULL);
        err = err > 0 ? 0 : err ? err : -ENOENT;
    }
    if (err == -ENOENT)
        job_error(job, path,
                  "no such regular file or directory, on the disk or in the catalog, so nothing "
                  "was checked");
    else if (err && err != -ECATALOG)
        job_errno(job, path, err);
    return !err || err == -ECATALOG;
}

static json_object *other_names(struct volume *volume, int64_t id, const char *path)
{
    json_object *links = NULL;
    AUTO_FREE char *other = NULL;
    struct entry name = {0};

    while (!volume_next_name(volume, id, &name, &other)) {
        if (!strcmp(other, path))
            continue;
        json_object *link = json_object_new_object();
        json_set_name(link, "path", other);
        links = links ? links : json_object_new_array();
        json_object_array_add(links, link);
    }
    return links;
}

void file_event_locate(json_object *event, enum state state, const char *where)
{
    if (where)
        json_set_name(event, state == STATE_MISSING ? "folder" : "disk", where);
}

void file_event_add_places(struct job *job, json_object *event, const char *path, int64_t id,
                           enum state state)
{
    json_object *links = other_names(job->volume, id, path);
    AUTO_FREE char *where = volume_where(job->volume, path, state);

    if (links)
        json_object_object_add(event, "links", links);
    file_event_locate(event, state, where);
}

json_object *ranges_json(const struct ranges *ranges)
{
    json_object *list = json_object_new_array();

    for (size_t i = 0; i < ranges->count; i++) {
        json_object *range = json_object_new_object();
        json_set_int(range, "offset", (int64_t)ranges->items[i].start);
        json_set_int(range, "length", (int64_t)(ranges->items[i].end - ranges->items[i].start));
        json_object_array_add(list, range);
    }
    return list;
}

json_object *file_event(struct job *job, const char *path, int64_t id, enum state state,
                        const struct finding *finding)
{
    json_object *event = event_new("file", path);

    json_set_text(event, "state", state_name(state));
    if (!state_is_finding(state) && state != STATE_HEALED)
        return event;

    json_object_object_add(event, "ranges", ranges_json(&finding->ranges));
    if (state == STATE_HEALED)
        json_set_text(event, "source", finding->source);
    else if (finding->mendable)
        json_set_bool(event, "mendable", true);
    if (id)
        file_event_add_places(job, event, path, id, state);
    return event;
}
