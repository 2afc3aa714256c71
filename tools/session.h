/* A tool's run of one job over its PATH arguments, which may lie in several volumes. */
#pragma once

#include "fs/jobs/owner/client.h"
#include "tools/cli.h"

struct session {
    struct volume_options options;
    json_object *request; /* without its paths */
    bool json;            /* print events as they are, rather than through `print` */
    bool quiet;           /* no notices */
    bool lists_each_file; /* even of a folder that is missing as a whole */

    /* These get no errors or notices. `intercept`, if set, returns true to hide an event. */
    bool (*intercept)(struct session *session, json_object *event);
    void (*print)(struct session *session, json_object *event);
    ssize_t (*answer)(struct session *session, const struct question *question); /* as a sink's */
    void *context;

    const char *root; /* of the volume in hand */
    bool several_volumes;
    json_object *folders; /* the first event of each missing one, with a count of "files" */
};

/* A session for the job with this name. */
struct session session_new(const char *job);

/* Returns the exit status. SIGINT, SIGTERM and SIGHUP stop the job cleanly. Frees the request. */
int session_run(struct session *session, char **paths, int count);

/* For work that the tool does itself: prints events as a job's are, and notices signals. */
struct sink session_sink(struct session *session);

/* The second of those alone. */
struct cancel session_cancel(struct session *session);

/* The "path" of an event or a link, as it can be used from here. The caller frees it. */
char *session_path(const struct session *session, json_object *object);

/* Prints a "file" event as text, with no newline at its end. */
void session_print_file(const struct session *session, json_object *event);

/* Prints the other names of a "file" event, a line each. */
void session_print_links(const struct session *session, json_object *event);

/* Prints a line for each missing folder whose files were held back. session_run() does too. */
void session_print_folders(struct session *session);

/* Prints a line, if a "summary" event says that some files may not have been read from the disk. */
void session_print_maybe_cached(json_object *summary);

/* A line on standard error that the next output wipes. NULL wipes it now. */
void status_line(const char *text);
