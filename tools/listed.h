/*
 * The files that a manifest or a bag lists, and the report on them. This is all that `import`,
 * `crcfs-verify --manifest` and `crcfs-sum -c` know of manifests. Bad lines are logged on the way.
 *
 * The session's request has the options: "verbose", "sum", "ignore_missing" and "unlisted".
 */
#pragma once

#include "fs/jobs/manifest/bag.h"
#include "fs/jobs/manifest/locator.h"
#include "fs/jobs/memo.h"
#include "tools/session.h"

struct listed {
    struct session *session;
    const char *label;
    struct stat own; /* of the manifest */
    FILE *stream;
    struct manifest *manifest; /* or else it is a bag */

    struct bag *bag;
    char *bag_path; /* where that is in the directory, or NULL if the directory is its payload */
    uint64_t payload_files, payload_bytes;

    char *root; /* the directory that the names start from */
    int dir_fd;
    struct locator *locator;

    bool ignores_missing, finds_unlisted;
    struct memo seen;
    struct note put_off; /* the last entry that has come back from there */
    bool is_read;        /* to its end, so that only those are left */
    unsigned bad_lines;
    bool gave_up, ended;
    uint64_t count, ignored, inferred;

    bool verbose;
    FILE *summary_stream; /* where its text goes, or NULL */
    json_object *summary; /* counts the "file" events by state */
    int64_t unshown;      /* files that are ok, and were not worth an event */

    /* The file in hand. */
    struct manifest_entry entry;
    char *path;
    int parent_fd; /* of its directory, or -ENOENT if it is missing */
};

/* Puts --sum in the request, or ends in cli_usage_error(). */
void listed_take_sums(struct session *session, const char *option, const char *text);

/*
 * `manifest` may be "-", or a bag's directory. With no `dir`, names start where it is. Takes over
 * the session's context, and its printing if that is not set. False, having said why, on failure.
 */
bool listed_open(struct listed *listed, struct session *session, const char *manifest,
                 const char *dir);

/* False at the end. */
bool listed_next(struct listed *listed);

/* After that, if they are asked for or it is a bag. Their events have `prefix` before each path. */
void listed_report_unlisted(struct listed *listed, const char *prefix);

/* Prints the summary, and returns the exit `status` with what the manifest itself adds to it. */
int listed_close(struct listed *listed, int status);
