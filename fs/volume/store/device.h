/* Which disk a file is on, in the words of somebody who has to go and replace it. */
#pragma once

#include "fs/volume/store/store.h"

/* Each is "" if it cannot be found. */
struct disk_name {
    char *disk;   /* where it is mounted, or a pool's branch on it: this outlasts a reboot */
    char *device; /* such as /dev/sdb1, which may not */
};

/* Of the file at `path`. */
struct disk_name store_name_disk(const struct store *store, const char *path);
void disk_name_clear(struct disk_name *name);

/* The space in use, if the volume has a file system or a pool to itself; or else 0. */
uint64_t store_used_bytes(const struct store *store);
