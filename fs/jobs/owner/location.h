/* Which volume a path is in, and whether it was reached through a mount. */
#pragma once

#include "fs/volume/volume.h"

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

/* Frees its strings, and leaves it all zeros. */
void location_clear(struct location *location);
