/*
 * Other programs can query a catalog only if the index of its WAL is in a mapped file. But on btrfs
 * a store to a mapping may need a new block, and if there is none the process gets SIGBUS.
 */
#include <fcntl.h>
#include <glob.h>
#include <linux/btrfs.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/vfs.h>

#include "db/query.h"

static bool has_limit(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    char first = '0';

    pread_full(fd, &first, 1, 0);
    return first != '0';
}

/* At its limit, a quota refuses even what needs no new block. */
static bool btrfs_has_quota(int fd)
{
    struct btrfs_ioctl_fs_info_args fs = {0};
    glob_t limits = {0};
    bool has = false;

    if (ioctl(fd, BTRFS_IOC_FS_INFO, &fs) < 0)
        return false;

    AUTO_FREE char *pattern = xasprintf("/sys/fs/btrfs/%02x%02x%02x%02x-*/qgroups/*/limit_flags",
                                        fs.fsid[0], fs.fsid[1], fs.fsid[2], fs.fsid[3]);
    glob(pattern, GLOB_NOSORT, NULL, &limits);
    for (size_t i = 0; i < limits.gl_pathc && !has; i++)
        has = has_limit(limits.gl_pathv[i]);
    globfree(&limits);
    return has;
}

bool wal_index_prepare(int dir_fd, const char *name)
{
    AUTO_FREE char *index = xasprintf("%s-shm", name);
    struct statfs fs;

    if (fstatfs(dir_fd, &fs) < 0 || (uint32_t)fs.f_type != BTRFS_SUPER_MAGIC)
        return true;
    if (btrfs_has_quota(dir_fd))
        return false;

    AUTO_CLOSE int fd = openat(dir_fd, index, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    overwrite_in_place(fd);
    return true;
}
