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

void ballast_open(struct ballast *ballast, int dir_fd, const char *catalog_name)
{
    AUTO_FREE char *name = xasprintf("%s" BALLAST_SUFFIX, catalog_name);
    struct statvfs disk;
    struct stat st;

    *ballast =
        (struct ballast){openat(dir_fd, name, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600)};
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
    return ftruncate(ballast->fd, (off_t)ballast->size) == 0;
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
