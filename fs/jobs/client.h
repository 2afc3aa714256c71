/* A tool's way to a job: finds a path's volume, and runs the job wherever its owner is. */
#pragma once

#include "fs/jobs/job.h"

struct location {
    char *root;    /* of the volume or its mount, absolute */
    char *path;    /* inside it; need not exist */
    char *address; /* of the daemon, if `root` is a mount */
};

/* If `dir` is the root of a crcfs mount, the address of its daemon. The caller frees it. */
char *mount_address(const char *dir);

/* With `create`, a directory that is in no volume is taken for the root of a new one. */
int location_find(const char *path, const struct volume_options *options, struct location *location,
                  struct error *error);
void location_clear(struct location *location);

/*
 * Returns the job's result, or a negative errno if it could not run to its end. `options` apply
 * if this process has to open the volume.
 */
int client_run(const struct location *location, const struct volume_options *options,
               json_object *request, const struct sink *sink, struct error *error);
