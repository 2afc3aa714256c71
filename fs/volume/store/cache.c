#include "fs/volume/store/cache.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* Headers before Linux 6.5 lack it. */
#define SYSCALL_CACHESTAT 451

/* No file system keeps more than this of a file among its metadata. */
#define INLINE_MAX 4096

/* Waiting on `fd` itself would consume a write error that its next fsync() has to report. */
void cache_flush(int fd, uint64_t offset, uint64_t length)
{
    AUTO_CLOSE int own_fd = fd_reopen(fd, O_RDONLY);

    if (own_fd >= 0)
        sync_file_range(own_fd, (off_t)offset, (off_t)length, SYNC_FILE_RANGE_WRITE_AND_WAIT);
}

void cache_drop(int fd, uint64_t offset, uint64_t length)
{
    cache_flush(fd, offset, length);
    posix_fadvise(fd, (off_t)offset, (off_t)length, POSIX_FADV_DONTNEED);
}

/* -1 if the kernel will not say. Pages stay while they are mapped, or wait for a journal. */
static int64_t cached_pages(int fd)
{
    uint64_t all[2] = {0}, counts[5];

    return syscall(SYSCALL_CACHESTAT, fd, all, counts, 0) == 0 ? (int64_t)counts[0] : -1;
}

/* Such a file is cached with the metadata, which nothing drops. */
static bool is_inline(int fd, const struct stat *st)
{
    union {
        struct fiemap map;
        char room[sizeof(struct fiemap) + sizeof(struct fiemap_extent)];
    } asked = {.map = {.fm_length = INLINE_MAX, .fm_extent_count = 1}};

    return st->st_size <= INLINE_MAX && ioctl(fd, FS_IOC_FIEMAP, &asked) == 0 &&
           asked.map.fm_mapped_extents &&
           asked.map.fm_extents[0].fe_flags & FIEMAP_EXTENT_DATA_INLINE;
}

static bool evict_pages(int fd, const struct stat *st)
{
    cache_drop(fd, 0, 0);
    if (cached_pages(fd) > 0) {
        AUTO_CLOSE int own_fd = fd_reopen(fd, O_RDONLY);
        fdatasync(own_fd);
        cache_drop(fd, 0, 0);
    }
    return cached_pages(fd) <= 0 && !is_inline(fd, st);
}

/* Opens the file that `fd` shows, if that is the one that `st` is of. */
static int open_beneath(const struct filesystem *fs, int fd, const struct stat *st)
{
    AUTO_CLOSE int path_fd = filesystem_file_beneath(fs, fd);
    struct stat beneath;

    if (path_fd < 0 || fstat(path_fd, &beneath) < 0 || !S_ISREG(beneath.st_mode) ||
        beneath.st_dev == st->st_dev || beneath.st_size != st->st_size)
        return -ENOENT;
    return fd_reopen(path_fd, O_RDONLY);
}

bool cache_evict(const struct store *store, int fd)
{
    AUTO_FILESYSTEM struct filesystem other = NO_FILESYSTEM;
    const struct filesystem *fs = filesystem_of(fd, &store->fs, &other);
    struct stat st;

    if (fs->magic == TMPFS_MAGIC || fs->magic == RAMFS_MAGIC)
        return true; /* there is nothing behind the cache */
    if (fstat(fd, &st) < 0)
        return false;
    if (st.st_size == 0)
        return true;

    /* On FUSE each step is a round trip, and usually nothing is cached there. */
    bool evicted = (fs->magic == FUSE_SUPER_MAGIC && cached_pages(fd) == 0) || evict_pages(fd, &st);
    if (fs->kind == FILESYSTEM_KERNEL)
        return evicted && fs->magic != ZFS_MAGIC;
    if (fs->kind == FILESYSTEM_DRIVER)
        return evicted && fs == &store->fs &&
               faccessat(AT_FDCWD, fs->source, R_OK, AT_EACCESS) == 0;

    AUTO_CLOSE int beneath = open_beneath(fs, fd, &st);
    return beneath >= 0 && cache_evict(store, beneath) && evicted;
}

void cache_evict_device(const struct store *store)
{
    AUTO_CLOSE int device = filesystem_open_device(&store->fs);

    if (device >= 0)
        cache_drop(device, 0, 0);
}
