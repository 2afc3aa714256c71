#include "db/ballast.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "common/log.h"

#define FULL_SIZE (4 * MIB)
#define STEPS 8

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
    ballast->size = MIN((uint64_t)st.st_size, (uint64_t)st.st_blocks * 512); /* copies are sparse */
    ballast_restore(ballast);
}

void ballast_close(struct ballast *ballast)
{
    close_if_open(&ballast->fd);
}

bool ballast_release(struct ballast *ballast)
{
    if (ballast->size == 0 || ballast->full_size == 0)
        return false;
    if (ballast->size >= ballast->full_size)
        log_error("the catalog's disk is full: files can be read and deleted, but cannot grow "
                  "until there is room");
    ballast->size -= MIN(ballast->size, ballast->full_size / STEPS);
    return ftruncate(ballast->fd, (off_t)ballast->size) == 0;
}

bool ballast_restore(struct ballast *ballast)
{
    struct statvfs disk;

    if (ballast->size >= ballast->full_size)
        return true;

    uint64_t wanted = ballast->full_size - ballast->size + ballast->full_size / STEPS;
    if (fstatvfs(ballast->fd, &disk) == 0 && disk.f_bavail * disk.f_frsize < wanted)
        return false;

    int err = posix_fallocate(ballast->fd, 0, (off_t)ballast->full_size);
    if (err == ENOSPC || err == EDQUOT)
        return false;
    if (err) /* this store cannot hold space */
        ballast->full_size = 0;
    ballast->size = ballast->full_size;
    return true;
}
