/*
 * Jobs: scrub, status and the rest. Each is written once, and runs in whichever process owns the
 * volume. A job takes a request and emits events; both are JSON objects, so they cross the socket
 * as they are, and `--json` prints them as they are.
 *
 * A request has "job", and "paths": a list of {"path": ...}, relative to the volume. An event has
 * "type". Those of type "error" and "notice" have a "message", and perhaps a "path".
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "common/json.h"
#include "fs/volume/inquiry.h"

/* Bits of a job's result, which is the tool's exit status. */
enum {
    JOB_FINDINGS = 1,
    JOB_TROUBLE = 2,
};

/* The most bytes that go with a question, or come back as its answer. */
#define QUESTION_MAX_BYTES (2 * MIB)

/*
 * A job's call on its tool, for files outside the volume: only the tool opens those, so they are
 * reached with its rights and by its paths.
 */
struct question {
    json_object *about;
    void *data;   /* holds the bytes that go with it, and then those of the answer */
    size_t given; /* how many go */
    size_t room;  /* how many may come back */
    bool foreign; /* another user's process asks, and must get only what the tool's user named */
};

struct sink {
    void (*emit)(void *context, json_object *event); /* called by one thread at a time */
    bool (*cancelled)(void *context);                /* by any */
    void *context;

    /* Returns how many bytes it put in `data`, or a negative errno. By one thread at a time. */
    ssize_t (*answer)(void *context, const struct question *question);
};

struct job {
    struct volume *volume; /* NULL in an onlooker's tool */
    json_object *request;
    char **paths;
    size_t path_count;
    const char *mountpoint; /* or NULL */
    char *top, *top_name;   /* as in owner/confine.h; both "" if the tool sees all of the volume */
    const struct sink *sink;
    struct cancel cancel; /* as job_cancelled() */
    pthread_mutex_t emitting;
    atomic_int result;
};

/* Each one's file describes its request and its events. Call them through job_run(). */
void scrub_job(struct job *job);
void status_job(struct job *job);
void findings_job(struct job *job);
void accept_job(struct job *job);
void snapshot_job(struct job *job);
void export_job(struct job *job);
void import_job(struct job *job);
void bag_job(struct job *job);
void trail_job(struct job *job);
void repair_job(struct job *job);
void salvage_job(struct job *job);
void show_job(struct job *job);
void set_job(struct job *job);

/*
 * The first fills in a job from its request, but for the volume, and is false if that is malformed.
 * The second follows in any case, and returns the job's result.
 */
bool job_begin(struct job *job, json_object *request, const struct sink *sink);
int job_end(struct job *job);

/* Whether its tool has gone, or asked it to stop. Any thread may call. */
bool job_cancelled(struct job *job);

/* `path` may be NULL. */
json_object *event_new(const char *type, const char *path);

/* The first two take over the event. Any of a job's threads may call the last two. */
void sink_emit(const struct sink *sink, json_object *event);
void job_emit(struct job *job, json_object *event);
void job_notice(struct job *job, const char *path, const char *format, ...) PRINTF_LIKE(3, 4);

/* As sink.answer, or -ECANCELED. Hold no lock: the tool may be using the mount. Frees `about`. */
ssize_t job_ask(struct job *job, struct question question);

/* Shown as an error is, even by a quiet tool, though the job has done what it was asked. */
void job_warning(struct job *job, const char *path, const char *format, ...) PRINTF_LIKE(3, 4);

/* These add JOB_TROUBLE to the result. */
void job_error(struct job *job, const char *path, const char *format, ...) PRINTF_LIKE(3, 4);
void job_errno(struct job *job, const char *path, int err);

/*
 * The job has changed what the file is to read as, and has closed it. Programs that still have it
 * open must not go on with the kernel's old pages, nor write one back through a mapping.
 */
void job_drop_pages(struct job *job, const char *path);

/* Whether `path` is at or below one of the job's. */
bool job_includes(const struct job *job, const char *path);

/* Whether the request's "exclude", a list of {"glob": ...}, has `path`. */
bool job_excludes(const struct job *job, const char *path);

/* `path` below the job's first, or its last name if that is the file itself. */
const char *job_relative(const struct job *job, const char *path);

/* Whether the disk or the catalog has `path`. If neither does, says so. */
bool job_path_exists(struct job *job, const char *path);

/*
 * A "file" event. With a finding it has "ranges", perhaps "mendable", and "links" if the record has
 * other names; so has one that is healed, with its "source". An `id` of 0 asks for neither links
 * nor the keys below, and needs no job.
 */
json_object *file_event(struct job *job, const char *path, int64_t id, enum state state,
                        const struct finding *finding);

/* Adds what file_event() does for an `id`. */
void file_event_add_places(struct job *job, json_object *event, const char *path, int64_t id,
                           enum state state);

/* A list of {"offset", "length"}. */
json_object *ranges_json(const struct ranges *ranges);

/* Adds what volume_where() gave, as "folder" or "disk". */
void file_event_locate(json_object *event, enum state state, const char *where);

/* The engine's figures and the count of findings, as in `user.crcfs.stats`. */
void add_volume_stats(json_object *object, struct volume *volume);

/* "parity", "parity_dir", "mirror" and "heal". */
void add_healing_settings(json_object *object, struct volume *volume);
