/* The daemon's life: it takes the volume, mounts it, and serves until it is unmounted. */
#pragma once

#include "fs/mount/handed.h"
#include "fs/mount/options.h"

/* The paths are resolved. Unless it is to stay in the foreground, only a child returns. */
int daemon_run(struct options *options, const struct handed *handed, const char *source,
               const char *mountpoint, struct error *error);
