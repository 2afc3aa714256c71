#include "fs/jobs/job.h"

#include <stdio.h>
#include <string.h>

#include "common/path.h"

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
    if (err == -EVANISHED)
        job_error(job, "", "%s", error_text(err));
    else if (err == -ECATALOG)
        job_error(job, path,
                  "the catalog is damaged here; put back a copy of it with crcfs-ctl restore, "
                  "or give up the sums that are lost with crcfs-ctl accept");
    else
        job_error(job, path, "%s", error_text(err));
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

const char *job_relative(const struct job *job, const char *path)
{
    const char *below = path_below(path, job->paths[0]);

    return *below ? below : basename(path);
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

    json_object *links = id ? other_names(job->volume, id, path) : NULL;
    if (links)
        json_object_object_add(event, "links", links);

    AUTO_FREE char *where = id ? volume_where(job->volume, path, state) : NULL;
    file_event_locate(event, state, where);
    return event;
}
