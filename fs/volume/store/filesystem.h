/*
 * What kind of file system holds a file, and what lies beneath it.
 *
 * A FUSE file system answers a sync, or a read past the cache, without doing either. But the usual
 * ones only pass files on from a disk that we can reach too, and there both can be done.
 */
#pragma once

#include <sys/stat.h>

#include "common/util.h"

#define ZFS_MAGIC 0x2fc12fc1

enum filesystem_kind {
    FILESYSTEM_KERNEL,  /* ext4, XFS, btrfs, tmpfs, overlayfs and the like */
    FILESYSTEM_NETWORK, /* NFS, SMB, sshfs */
    FILESYSTEM_POOL,    /* mergerfs */
    FILESYSTEM_VIEW,    /* FUSE over one directory, as bindfs is */
    FILESYSTEM_DRIVER,  /* FUSE over a block device, as exfat-fuse is */
    FILESYSTEM_OPAQUE,  /* FUSE over something that cannot be found */
};

struct filesystem {
    enum filesystem_kind kind;
    uint32_t magic; /* as statfs() gives it */
    uint64_t mount_id;

    /* Of FUSE, from the mount table: `root` is the directory of its own that shows at `target`. */
    char *source, *root, *target;
    int source_fd; /* of a view */
};

/* From the result of a statx() with STATX_MNT_ID. */
uint64_t mount_id_in(const struct statx *x);

/* filesystem_close() follows, even after an error. O_PATH will do. */
int filesystem_open(struct filesystem *fs, int fd);
void filesystem_close(struct filesystem *fs);

#define AUTO_FILESYSTEM __attribute__((cleanup(filesystem_close)))
#define NO_FILESYSTEM ((struct filesystem){.source_fd = -1})

/* Returns `likely` if that holds the file, and otherwise opens `other`, which was NO_FILESYSTEM. */
const struct filesystem *filesystem_of(int fd, const struct filesystem *likely,
                                       struct filesystem *other);

/* Whether the one that holds `fd` is mounted with lazytime. */
bool filesystem_is_lazy(int fd);

/* Where that one is mounted, and from what; left as they are if unknown. The caller frees them. */
void filesystem_name_mount(int fd, char **target, char **source);

/* Makes all at and below the directory `fd` durable, down to the disks. O_PATH will not do. */
int filesystem_sync(const struct filesystem *fs, int fd);

/* An O_PATH descriptor of the file that a pool or a view is showing at `fd`, or an error. */
int filesystem_file_beneath(const struct filesystem *fs, int fd);

/* A descriptor of the block device of a driver, or an error. */
int filesystem_open_device(const struct filesystem *fs);

/*
 * What a pool says of a file: its "basepath", "fullpath" or "allpaths". Each path ends in a NUL,
 * and an empty one follows the last. NULL if it does not say, or is no pool. The caller frees it.
 */
char *filesystem_ask_pool(const struct filesystem *fs, int fd, const char *what);

/*
 * For a resolved path: a path that begins with its file system's number, and that no bind mount
 * changes; or NULL. The caller frees it.
 */
char *filesystem_place_of(const char *dir);
