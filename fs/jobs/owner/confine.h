/*
 * Jobs for a tool that sees only a part of the volume, as through a bind mount in a container.
 *
 * To that tool the part is the whole. Say photos/2024 is mounted at /data: the tool asks for
 * "june", the job runs on "photos/2024/june", and its events come back with "june" again. The tool
 * may be root, and still must not learn of the rest, so all of this happens in the daemon:
 *
 *  - a path that leads out of the part is refused, and so is a job on the whole volume;
 *  - a path outside the part, such as another name of a hard link, is left out of the events;
 *  - so is all text but that of the members which confine.c allows, and any absolute path, such as
 *    the source's, the catalog's or the mirror's, even in a message.
 *
 * A tool that `is_read_only`, in a part or in the whole, runs no job that decides anything.
 */
#pragma once

#include "fs/jobs/job.h"

struct confinement {
    char *top;  /* the part, relative to the volume; NULL for all of it */
    char *name; /* what the tool calls that: "" for a directory, and a single file's name */
    bool is_read_only;
};

/* Frees its strings. */
void confinement_clear(struct confinement *part);

/* These rewrite what comes from the tool, and what goes to it. False if it is to go no further. */
bool confine_request(const struct confinement *part, json_object *request);
bool confine_event(const struct confinement *part, json_object *event);

/* As job_run(), with both of those applied. */
int confined_run(struct volume *volume, const char *mountpoint, const struct confinement *part,
                 json_object *request, const struct sink *sink);
