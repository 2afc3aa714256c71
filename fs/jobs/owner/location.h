/* Which volume a path is in, and whether it was reached through a mount. */
#pragma once

#include "fs/volume/volume.h"

/* What to say after the text of ESTALE. */
#define BIND_AGAIN \
    "if this is a bind mount, what was bound has been removed or replaced; bind it again"

struct location {
    char *root; /* absolute: the volume, its mount, or the directory that a bound file is in */
    char *path; /* inside it; need not exist */

    /* The rest is NULL or false unless it is to be reached through a mount. */
    char *mount;   /* which has the same paths as `root`; it differs only for an onlooker in the
                      source */
    char *address; /* of the daemon; "" if the mount is of a part, or hides that */
    char *name;    /* of the one file that is mounted, or "" */
    bool has_door; /* unlike a daemon of the first releases, or bindfs */
    bool is_onlooker;
};

/* If `dir` is the root of a crcfs mount, the address of its daemon. The caller frees it. */
char *mount_address(const char *dir);

/* With `create`, a directory that is in no volume is taken for the root of a new one. */
int location_find(const char *path, const struct volume_options *options, struct location *location,
                  struct error *error);

/* Whether one job can take both. */
bool location_shares_job(const struct location *a, const struct location *b);

/* Frees its strings, and leaves it all zeros. */
void location_clear(struct location *location);
