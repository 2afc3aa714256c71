/*
 * The files that a manifest lists, and the report on them. Bad lines are logged on the way, with
 * their numbers.
 */
#pragma once

#include "fs/jobs/manifest/locator.h"
#include "tools/session.h"

struct listed {
    const char *label;
    FILE *stream;
    struct manifest *manifest;
    struct locator *locator;
    int dir_fd;
    unsigned bad_lines;
    bool gave_up, ended;
    uint64_t count;

    bool verbose;
    json_object *summary; /* counts the "file" events by state */

    /* The file in hand. */
    struct manifest_entry entry;
    char *path;
    int parent_fd; /* of its directory, or -ENOENT if it is missing */
};

/*
 * `manifest` may be "-". Takes over the session's printing, and its context. False, having said
 * why, if either path cannot be opened.
 */
bool listed_open(struct listed *listed, struct session *session, const char *manifest,
                 const char *dir);

/* False at the end. */
bool listed_next(struct listed *listed);

/* Prints the summary. Returns EXIT_TROUBLE if a line was bad or no file was listed, or else 0. */
int listed_close(struct listed *listed, const struct session *session, int status);
