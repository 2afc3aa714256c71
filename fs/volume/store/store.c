#include "fs/volume/store/store.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "common/hash.h"

/* Headers before Linux 6.1 lack it, and then no store is taken to honour O_DIRECT. */
#ifdef STATX_DIOALIGN
#define ALIGNS_DIRECT(x) ((x).stx_mask & STATX_DIOALIGN && (x).stx_dio_offset_align)
#else
#define STATX_DIOALIGN 0
#define ALIGNS_DIRECT(x) false
#endif

#define SUBVOLUME_INODE 256

/* By the kind of disk. */
#define READERS_SPINNING 1
#define READERS_UNKNOWN 4
#define READERS_FLASH 16

/* The kernel's name for the root's block device, such as sda1. */
static bool device_name(const struct store *store, char name[static NAME_MAX + 1])
{
    AUTO_FREE char *link =
        xasprintf("/sys/dev/block/%u:%u", major(store->device), minor(store->device));
    AUTO_FREE char *path = realpath(link, NULL);

    return path && snprintf(name, NAME_MAX + 1, "%s", basename(path)) > 0;
}

static bool file_contains(const char *path, const char *wanted)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    char text[4096] = "";

    return fd >= 0 && pread_full(fd, text, sizeof(text) - 1, 0) > 0 && strstr(text, wanted);
}

static bool ext4_orders_data(const struct store *store)
{
    char name[NAME_MAX + 1];

    if (!device_name(store, name))
        return false;
    AUTO_FREE char *options = xasprintf("/proc/fs/ext4/%s/options", name);
    return file_contains(options, "data=ordered") || file_contains(options, "data=journal");
}

static int extended_stat(int dir_fd, const char *name, int flags, struct statx *x)
{
    return sys_result(statx(dir_fd, name, flags | AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW,
                            STATX_BASIC_STATS | STATX_BTIME | STATX_MNT_ID | STATX_DIOALIGN, x));
}

static bool has_unusual_branch(const struct store *store)
{
    AUTO_FREE char *paths = filesystem_ask_pool(&store->fs, store->root_fd, "allpaths");
    struct statfs fs;

    for (const char *path = paths; path && *path; path += strlen(path) + 1) {
        uint32_t magic = statfs(path, &fs) == 0 ? (uint32_t)fs.f_type : EXT4_SUPER_MAGIC;
        if (magic != EXT4_SUPER_MAGIC && magic != XFS_SUPER_MAGIC && magic != BTRFS_SUPER_MAGIC)
            return true;
    }
    return false;
}

/*
 * On tmpfs a store to a mapping moves no time. With lazytime, a power cut can take back a time that
 * moved a day before, and leave the write.
 */
static bool keeps_ctime(const struct store *store)
{
    if (store->fs.kind != FILESYSTEM_POOL)
        return store->local && store->fs.magic != TMPFS_MAGIC &&
               !filesystem_is_lazy(store->root_fd);

    AUTO_FREE char *paths = filesystem_ask_pool(&store->fs, store->root_fd, "allpaths");
    bool keeps = paths && !store->is_uneven;
    for (const char *path = paths; keeps && *path; path += strlen(path) + 1) {
        AUTO_CLOSE int fd = open(path, O_PATH | O_CLOEXEC);
        keeps = !filesystem_is_lazy(fd);
    }
    return keeps;
}

int store_open(struct store *store, const char *path)
{
    struct stat st;

    *store = (struct store){open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC), .fs = NO_FILESYSTEM};
    if (store->root_fd < 0 || fstat(store->root_fd, &st) < 0)
        return -errno;
    store->device = st.st_dev;

    int err = filesystem_open(&store->fs, store->root_fd);
    switch (store->fs.magic) {
    case EXT4_SUPER_MAGIC:
        store->local = store->zeroes_in_steps = true;
        store->trusts_ctime = ext4_orders_data(store);
        break;
    case XFS_SUPER_MAGIC:
    case BTRFS_SUPER_MAGIC:
    case TMPFS_MAGIC:
        store->local = store->trusts_ctime = true;
        break;
    case FUSE_SUPER_MAGIC:
        store->caches_by_name = true;
        store->is_uneven = has_unusual_branch(store);
        break;
    case F2FS_SUPER_MAGIC:
    case ZFS_MAGIC:
        store->local = true;
        break;
    }
    store->keeps_ctime = keeps_ctime(store);
    return err;
}

void store_close(struct store *store)
{
    filesystem_close(&store->fs);
    close_if_open(&store->root_fd);
}

static struct timespec to_timespec(struct statx_timestamp time)
{
    return (struct timespec){time.tv_sec, time.tv_nsec};
}

/* A snapshot's root has the number and the birth time of its original's, but not its fsid. */
static int tell_from_twins(int dir_fd, const char *name, struct inode *inode)
{
    AUTO_CLOSE int fd = openat(dir_fd, *name ? name : ".", O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct statvfs fs;

    if (fd < 0 || fstatvfs(fd, &fs) < 0)
        return -errno;
    inode->birth -= (int64_t)(hash_key(fs.f_fsid, NULL, 0) % NS_PER_S);
    return 0;
}

int store_stat(const struct store *store, int dir_fd, const char *name, struct inode *inode)
{
    struct statx x;
    int err = extended_stat(dir_fd, name, store->caches_by_name ? AT_STATX_FORCE_SYNC : 0, &x);

    if (err)
        return err;
    *inode = (struct inode){
        .st.st_dev = makedev(x.stx_dev_major, x.stx_dev_minor),
        .st.st_ino = x.stx_ino,
        .st.st_mode = x.stx_mode,
        .st.st_nlink = x.stx_nlink,
        .st.st_uid = x.stx_uid,
        .st.st_gid = x.stx_gid,
        .st.st_rdev = makedev(x.stx_rdev_major, x.stx_rdev_minor),
        .st.st_size = (off_t)x.stx_size,
        .st.st_blksize = x.stx_blksize,
        .st.st_blocks = (blkcnt_t)x.stx_blocks,
        .st.st_atim = to_timespec(x.stx_atime),
        .st.st_mtim = to_timespec(x.stx_mtime),
        .st.st_ctim = to_timespec(x.stx_ctime),
        .foreign = mount_id_in(&x) != store->fs.mount_id,
        .mount_root = x.stx_attributes & STATX_ATTR_MOUNT_ROOT,
    };
    inode->local = store->local && !inode->foreign;
    if (x.stx_mask & STATX_BTIME)
        inode->btime = to_timespec(x.stx_btime);
    if (inode->local)
        inode->birth = time_to_ns(inode->btime);

    /* Whatever they say, btrfs reads what is compressed through the cache, and ZFS has its own. */
    inode->honours_direct = inode->local && ALIGNS_DIRECT(x) &&
                            store->fs.magic != BTRFS_SUPER_MAGIC && store->fs.magic != ZFS_MAGIC;

    bool is_subvolume = inode->birth && store->fs.magic == BTRFS_SUPER_MAGIC &&
                        inode->st.st_ino == SUBVOLUME_INODE && S_ISDIR(inode->st.st_mode);
    return is_subvolume ? tell_from_twins(dir_fd, name, inode) : 0;
}

/* Opens the last directory that there is on the way to `*path`, and moves that on past it. */
static int descend(const struct store *store, const char **path)
{
    int dir_fd = sys_result(fcntl(store->root_fd, F_DUPFD_CLOEXEC, 0));

    for (const char *slash; dir_fd >= 0 && (slash = strchr(*path, '/')); *path = slash + 1) {
        AUTO_FREE char *name = xasprintf("%.*s", (int)(slash - *path), *path);
        int fd = sys_result(openat(dir_fd, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
        if (fd == -ENOENT || fd == -ENOTDIR || fd == -ELOOP)
            break;
        close(dir_fd);
        dir_fd = fd;
    }
    return dir_fd;
}

static int open_parent(const struct store *store, const char *path)
{
    int dir_fd = descend(store, &path);

    if (dir_fd < 0 || !strchr(path, '/'))
        return dir_fd;
    close(dir_fd);
    return -ENOENT;
}

int store_stat_above(const struct store *store, const char *path, struct inode *inode,
                     const char **rest)
{
    *rest = path;

    AUTO_CLOSE int dir_fd = descend(store, rest);
    return dir_fd < 0 ? dir_fd : store_stat(store, dir_fd, "", inode);
}

int store_stat_path(const struct store *store, const char *path, struct inode *inode)
{
    AUTO_CLOSE int dir_fd = open_parent(store, path);

    return dir_fd < 0 ? dir_fd : store_stat(store, dir_fd, basename(path), inode);
}

int store_open_path(const struct store *store, const char *path)
{
    AUTO_CLOSE int dir_fd = open_parent(store, path);

    return dir_fd < 0 ? dir_fd
                      : sys_result(openat(dir_fd, basename(path), O_PATH | O_NOFOLLOW | O_CLOEXEC));
}

int store_sync(const struct store *store)
{
    return filesystem_sync(&store->fs, store->root_fd);
}

char *store_disk_of(const struct store *store, const char *path)
{
    AUTO_FILESYSTEM struct filesystem other = NO_FILESYSTEM;
    AUTO_CLOSE int dir_fd = open_parent(store, path);
    const struct filesystem *fs = dir_fd < 0 ? &other : filesystem_of(dir_fd, &store->fs, &other);
    AUTO_CLOSE int fd = fs->kind == FILESYSTEM_POOL
                            ? openat(dir_fd, basename(path), O_PATH | O_NOFOLLOW | O_CLOEXEC)
                            : -1;

    return fd < 0 ? NULL : filesystem_ask_pool(fs, fd, "basepath");
}

bool is_name_of_deleted(const char *name)
{
    const char *number = after_prefix(name, name[0] && name[1] == 'n' ? ".nfs" : ".fuse_hidden");

    return number && strlen(number) >= 16 && !number[strspn(number, "0123456789abcdef")];
}

unsigned store_readers(const struct store *store)
{
    char name[NAME_MAX + 1];

    if (!device_name(store, name))
        return READERS_UNKNOWN;
    if (after_prefix(name, "vd") || after_prefix(name, "xvd"))
        return READERS_FLASH; /* virtual disks claim to spin whatever is behind them */

    AUTO_FREE char *disk = xasprintf("/sys/class/block/%s/queue/rotational", name);
    AUTO_FREE char *parent = xasprintf("/sys/class/block/%s/../queue/rotational", name);
    return file_contains(disk, "1") || file_contains(parent, "1") ? READERS_SPINNING
                                                                  : READERS_FLASH;
}

struct hint hint_of(const struct inode *inode)
{
    return (struct hint){inode->st.st_ino, inode->birth};
}

struct stamp stamp_of(const struct inode *inode)
{
    return (struct stamp){(uint64_t)inode->st.st_size, time_to_ns(inode->st.st_mtim),
                          time_to_ns(inode->st.st_ctim)};
}

uint64_t stamp_digest(const struct inode *inode)
{
    struct stamp stamp = stamp_of(inode);

    return hash_key(0, &stamp, sizeof(stamp)) | 1;
}

bool store_keeps_ctime(const struct store *store, const struct inode *inode)
{
    return store->keeps_ctime && !inode->foreign;
}
