#include "db/ballast.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "common/errors.h"
#include "common/log.h"

#define FULL_SIZE (4 * MIB)
#define STEPS 8
#define BLOCK (4 * KIB)

bool disk_is_nearly_full(int fd)
{
    struct statvfs disk;

    return fstatvfs(fd, &disk) == 0 &&
           (disk.f_bavail * disk.f_frsize < FULL_SIZE || (disk.f_files && !disk.f_favail));
}

bool disk_can_spare(int fd, uint64_t bytes)
{
    struct statvfs disk;

    return fstatvfs(fd, &disk) < 0 || !disk.f_blocks ||
           disk.f_bavail * disk.f_frsize >= bytes + DISK_MARGIN;
}

static int open_file(const struct ballast *ballast)
{
    return openat(ballast->dir_fd, ballast->name, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
}

void ballast_open(struct ballast *ballast, int dir_fd, const char *catalog_name)
{
    char *name = xasprintf("%s" BALLAST_SUFFIX, catalog_name);
    struct statvfs disk;
    struct stat st;

    *ballast = (struct ballast){.dir_fd = dir_fd, .name = name};
    ballast->fd = open_file(ballast);
    if (ballast->fd < 0 || fstat(ballast->fd, &st) < 0 || fstatvfs(ballast->fd, &disk) < 0)
        return;
    ballast->full_size = MIN(FULL_SIZE, ROUND_DOWN(disk.f_blocks * disk.f_frsize / 16, 32 * KIB));
    if (st.st_blocks * 512 >= st.st_size) /* a copy may be sparse, and then holds nothing */
        ballast->size = MIN((uint64_t)st.st_size, ballast->full_size);
    ballast->is_short = ballast->size < ballast->full_size;
    ballast_restore(ballast);
}

void ballast_close(struct ballast *ballast)
{
    close_if_open(&ballast->fd);
    free(ballast->name);
}

/* UINT64_MAX if the store does not say. Root may use the blocks that ext4 keeps back. */
static uint64_t free_space(const struct ballast *ballast, bool with_roots)
{
    struct statvfs disk;

    if (fstatvfs(ballast->fd, &disk) < 0)
        return UINT64_MAX;
    return (with_roots && geteuid() == 0 ? disk.f_bfree : disk.f_bavail) * disk.f_frsize;
}

static bool is_lack_of_room(int err)
{
    return err == -ENOSPC || err == -EDQUOT;
}

/* Whether the ballast could grow by `bytes`. It is left as it was. */
static bool has_room(const struct ballast *ballast, uint64_t bytes)
{
    if (free_space(ballast, true) < bytes)
        return false;

    int err = -posix_fallocate(ballast->fd, (off_t)ballast->size, (off_t)bytes);
    if (ftruncate(ballast->fd, (off_t)ballast->size) < 0 && !err)
        err = -errno;
    return !is_lack_of_room(err);
}

/* Returns 0 or a negative errno. */
static int grow(struct ballast *ballast, uint64_t bytes)
{
    int err = bytes ? -posix_fallocate(ballast->fd, (off_t)ballast->size, (off_t)bytes) : 0;

    if (err) /* it may have got part of the way */
        return ftruncate(ballast->fd, (off_t)ballast->size) < 0 ? -errno : err;
    ballast->size += bytes;
    ballast->lent -= MIN(ballast->lent, bytes);
    return 0;
}

/*
 * At its quota btrfs refuses to truncate a file, but lets it be deleted. So a new, smaller one
 * takes its place, with the same owner. Returns whether the old one has gone.
 */
static bool replace(struct ballast *ballast)
{
    uint64_t size = ballast->size;
    struct stat old;

    if (fstat(ballast->fd, &old) < 0 || unlinkat(ballast->dir_fd, ballast->name, 0) < 0)
        return false;
    close(ballast->fd);
    ballast->fd = open_file(ballast);
    ballast->size = 0;
    if (ballast->fd >= 0 && fchown(ballast->fd, old.st_uid, old.st_gid) < 0)
        log_notice("cannot give the catalog's ballast its owner: %s", error_text(-errno));

    int err = grow(ballast, size);
    if (err)
        ballast->lent += size;
    return true;
}

bool ballast_release(struct ballast *ballast)
{
    uint64_t step = MIN(ballast->size, ballast->full_size / STEPS);

    if (step == 0)
        return false;
    if (!ballast->is_short)
        log_error("the catalog's disk is full, or its quota is used up: files can be read and "
                  "deleted, but cannot grow until there is room");
    ballast->is_short = true;
    ballast->size -= step;
    ballast->lent += step;

    int err = sys_result(ftruncate(ballast->fd, (off_t)ballast->size));
    return err == -EDQUOT ? replace(ballast) : !err;
}

void ballast_take_back(struct ballast *ballast, uint64_t freed)
{
    if (!ballast->is_short)
        return;
    ballast->lent = MIN(ballast->lent + freed, ballast->full_size - ballast->size);
    if (ballast->lent == 0)
        return;

    /* A file system keeps some of its free space for itself, and does not say how much. */
    for (uint64_t bytes = MIN(ballast->lent, free_space(ballast, true)); bytes >= BLOCK;) {
        int err = grow(ballast, ROUND_DOWN(bytes, BLOCK));
        bytes = err ? bytes / 2 : MIN(ballast->lent, free_space(ballast, true));
    }
}

bool ballast_restore(struct ballast *ballast)
{
    if (!ballast->is_short)
        return true;

    /* It takes one part too many and gives that back, to be sure that there is room to spare. */
    uint64_t wanted = ballast->full_size - ballast->size + ballast->full_size / STEPS;
    if (free_space(ballast, false) < wanted)
        return false;

    int err = grow(ballast, wanted);
    if (is_lack_of_room(err))
        return false;
    if (err) /* this store cannot hold space */
        ballast->full_size = 0;
    else if (ftruncate(ballast->fd, (off_t)ballast->full_size) < 0)
        log_notice("cannot trim the catalog's ballast: %s", error_text(-errno));
    ballast->size = ballast->full_size;
    ballast->is_short = false;
    return true;
}

bool ballast_cannot_grow(const struct ballast *ballast)
{
    return ballast->full_size > 0 && !has_room(ballast, ballast->full_size / STEPS);
}

bool ballast_is_nearly_spent(const struct ballast *ballast)
{
    uint64_t kept = ballast->full_size / 4;

    return ballast->size < kept && !has_room(ballast, kept - ballast->size);
}
