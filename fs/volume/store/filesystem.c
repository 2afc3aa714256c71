#include "fs/volume/store/filesystem.h"

#include <errno.h>
#include <fcntl.h>
#include <libmount/libmount.h>
#include <linux/limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "common/path.h"
#include "fs/volume/store/descriptor.h"

/* How many FUSE file systems may lie on top of each other before we stop looking beneath. */
#define MAX_LAYERS 4

/* Before Linux 5.8 a device has to stand for its mounts. This keeps it from passing for an id. */
#define BY_DEVICE ((uint64_t)1 << 63)

uint64_t mount_id_in(const struct statx *x)
{
    return x->stx_mask & STATX_MNT_ID ? x->stx_mnt_id
                                      : BY_DEVICE | makedev(x->stx_dev_major, x->stx_dev_minor);
}

static uint64_t mount_id_of(int fd)
{
    struct statx x = {0};

    statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_MNT_ID, &x);
    return mount_id_in(&x);
}

static enum filesystem_kind kind_of_fuse(struct filesystem *fs, const char *type)
{
    if (!strcmp(type, "fuse.mergerfs"))
        return FILESYSTEM_POOL;
    if (after_prefix(type, "fuseblk"))
        return FILESYSTEM_DRIVER;
    if (fs->source[0] != '/')
        return strchr(fs->source, ':') ? FILESYSTEM_NETWORK : FILESYSTEM_OPAQUE;

    /* Now, since our own mount may come to cover it. A view may cover its source itself. */
    fs->source_fd = open(fs->source, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return fs->source_fd >= 0 && mount_id_of(fs->source_fd) != fs->mount_id ? FILESYSTEM_VIEW
                                                                            : FILESYSTEM_OPAQUE;
}

/* The mount's last row in the table that `fits`, or NULL. The caller drops the reference. */
static struct libmnt_fs *find_row(uint64_t mount_id, bool (*fits)(struct libmnt_fs *row))
{
    struct libmnt_table *table = mnt_new_table_from_file("/proc/self/mountinfo");
    struct libmnt_iter *rows = mnt_new_iter(MNT_ITER_BACKWARD);
    struct libmnt_fs *row, *found = NULL;

    while (!found && mnt_table_next_fs(table, rows, &row) == 0)
        if (((uint64_t)mnt_fs_get_id(row) == mount_id ||
             (BY_DEVICE | mnt_fs_get_devno(row)) == mount_id) &&
            fits(row))
            found = row;
    mnt_ref_fs(found);
    mnt_free_iter(rows);
    mnt_unref_table(table);
    return found;
}

static bool is_fuse_row(struct libmnt_fs *row)
{
    return after_prefix(mnt_fs_get_fstype(row), "fuse") && mnt_fs_get_source(row);
}

static void look_up_fuse(struct filesystem *fs)
{
    struct libmnt_fs *row = find_row(fs->mount_id, is_fuse_row);

    fs->kind = FILESYSTEM_OPAQUE;
    if (!row)
        return;
    fs->source = xstrdup(mnt_fs_get_source(row));
    fs->root = xstrdup(mnt_fs_get_root(row));
    fs->target = xstrdup(mnt_fs_get_target(row));
    fs->kind = kind_of_fuse(fs, mnt_fs_get_fstype(row));
    mnt_unref_fs(row);
}

static bool is_lazy_row(struct libmnt_fs *row)
{
    return mnt_fs_match_options(row, "lazytime");
}

bool filesystem_is_lazy(int fd)
{
    struct libmnt_fs *row = find_row(mount_id_of(fd), is_lazy_row);
    bool lazy = row;

    mnt_unref_fs(row);
    return lazy;
}

static bool is_named_row(struct libmnt_fs *row)
{
    return mnt_fs_get_target(row) && mnt_fs_get_source(row);
}

void filesystem_name_mount(int fd, char **target, char **source)
{
    struct libmnt_fs *row = find_row(mount_id_of(fd), is_named_row);

    if (row) {
        *target = xstrdup(mnt_fs_get_target(row));
        *source = xstrdup(mnt_fs_get_source(row));
    }
    mnt_unref_fs(row);
}

char *filesystem_place_of(const char *dir)
{
    AUTO_CLOSE int fd = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct libmnt_fs *row = fd < 0 ? NULL : find_row(mount_id_of(fd), is_named_row);
    const char *below = row ? path_below(dir, mnt_fs_get_target(row)) : NULL;
    AUTO_FREE char *inside = below ? path_join(mnt_fs_get_root(row), below) : NULL;
    char *place =
        inside ? xasprintf("%llx%s", (unsigned long long)mnt_fs_get_devno(row), inside) : NULL;

    mnt_unref_fs(row);
    return place;
}

int filesystem_open(struct filesystem *fs, int fd)
{
    struct statfs about;

    *fs = NO_FILESYSTEM;
    if (fstatfs(fd, &about) < 0)
        return -errno;
    fs->magic = (uint32_t)about.f_type;
    fs->mount_id = mount_id_of(fd);

    switch (fs->magic) {
    case FUSE_SUPER_MAGIC:
        look_up_fuse(fs);
        break;
    case NFS_SUPER_MAGIC:
    case CIFS_SUPER_MAGIC:
    case SMB2_SUPER_MAGIC:
    case CEPH_SUPER_MAGIC:
    case V9FS_MAGIC:
        fs->kind = FILESYSTEM_NETWORK;
        break;
    }
    return 0;
}

void filesystem_close(struct filesystem *fs)
{
    close_if_open(&fs->source_fd);
    free(fs->source);
    free(fs->root);
    free(fs->target);
    *fs = NO_FILESYSTEM;
}

const struct filesystem *filesystem_of(int fd, const struct filesystem *likely,
                                       struct filesystem *other)
{
    if (mount_id_of(fd) == likely->mount_id)
        return likely;
    if (filesystem_open(other, fd))
        other->kind = FILESYSTEM_OPAQUE;
    return other;
}

static char *get_pool_attribute(const char *path, const char *what)
{
    AUTO_FREE char *name = xasprintf("user.mergerfs.%s", what);
    char *value = xcalloc(4 * PATH_MAX + 2, 1);

    if (getxattr(path, name, value, 4 * (size_t)PATH_MAX) > 0)
        return value;
    free(value);
    return NULL;
}

char *filesystem_ask_pool(const struct filesystem *fs, int fd, const char *what)
{
    return fs->kind == FILESYSTEM_POOL ? get_pool_attribute(fd_path(fd).text, what) : NULL;
}

static int open_in_view(const struct filesystem *fs, int fd)
{
    char shown[PATH_MAX] = "";
    ssize_t length = readlink(fd_path(fd).text, shown, sizeof(shown) - 1);
    const char *below = length > 0 ? path_below(shown, fs->target) : NULL;
    AUTO_FREE char *path = below ? path_join(fs->root + 1, below) : NULL;

    return path ? sys_result(openat(fs->source_fd, path, O_PATH | O_NOFOLLOW | O_CLOEXEC))
                : -ENOENT;
}

int filesystem_file_beneath(const struct filesystem *fs, int fd)
{
    if (fs->kind == FILESYSTEM_VIEW)
        return open_in_view(fs, fd);

    AUTO_FREE char *path = filesystem_ask_pool(fs, fd, "fullpath");
    return path ? sys_result(open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC)) : -ENOENT;
}

int filesystem_open_device(const struct filesystem *fs)
{
    return fs->kind == FILESYSTEM_DRIVER
               ? sys_result(open(fs->source, O_RDONLY | O_NONBLOCK | O_CLOEXEC))
               : -ENODEV;
}

/* ---- Syncing. Each of these says whether it got down to the disks. ---- */

static bool sync_beneath(const struct filesystem *fs, int fd, int layers);

/* An error is that of a dead branch, or is reported by the fsync() of the file that it hit. */
static bool sync_directory_beneath(int dir_fd, const char *path, int layers)
{
    AUTO_FILESYSTEM struct filesystem fs = NO_FILESYSTEM;
    AUTO_CLOSE int fd = openat(dir_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (fd < 0)
        return errno == ENOENT || errno == EIO;
    syncfs(fd);
    return layers < MAX_LAYERS && !filesystem_open(&fs, fd) && sync_beneath(&fs, fd, layers + 1);
}

/* A branch that has anything below a directory has the directory too. */
static bool sync_branches(const struct filesystem *fs, int fd, int layers)
{
    AUTO_FREE char *paths = filesystem_ask_pool(fs, fd, "allpaths");
    bool synced = paths;

    for (const char *path = paths; synced && *path; path += strlen(path) + 1)
        synced = sync_directory_beneath(AT_FDCWD, path, layers);
    return synced;
}

/* The driver has its own cache, which the first call empties into the device's. */
static bool sync_device(const struct filesystem *fs, int fd)
{
    bool flushed = fsync(fd) == 0;
    AUTO_CLOSE int device = filesystem_open_device(fs);

    return flushed && device >= 0 && fsync(device) == 0;
}

static bool sync_beneath(const struct filesystem *fs, int fd, int layers)
{
    switch (fs->kind) {
    case FILESYSTEM_KERNEL:
    case FILESYSTEM_NETWORK:
        return true;
    case FILESYSTEM_POOL:
        return sync_branches(fs, fd, layers);
    case FILESYSTEM_VIEW:
        return sync_directory_beneath(fs->source_fd, ".", layers);
    case FILESYSTEM_DRIVER:
        return sync_device(fs, fd);
    case FILESYSTEM_OPAQUE:
        break;
    }
    return false;
}

int filesystem_sync(const struct filesystem *fs, int fd)
{
    int err = sys_result(syncfs(fd));

    if (!sync_beneath(fs, fd, 0))
        sync(); /* the only call that reaches a disk which cannot be found */

    /* With its writeback cache, a pool says that of the times of a file that has been deleted. */
    return err == -ESTALE && fs->kind == FILESYSTEM_POOL ? 0 : err;
}
