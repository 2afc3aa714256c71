#include "fs/volume/home/displaced.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define KEEP_SECONDS (90 * 24 * 3600)
#define LINE_BYTES 16 /* xxd takes no more unless it is told to */
#define LINE_SIZE (2 * (sizeof(uint64_t) + LINE_BYTES) + sizeof(": \n"))

/* It opens with an empty line, which ends any that a crash has cut short. */
static char *dump_differences(struct range range, const uint8_t *found, const uint8_t *right)
{
    static const char digits[] = "0123456789abcdef";
    size_t size = range.end - range.start;
    char *text = xcalloc(DIV_ROUND_UP(size, LINE_BYTES) + 1, LINE_SIZE), *end = stpcpy(text, "\n");

    for (size_t at = 0; at < size; at += LINE_BYTES) {
        size_t length = MIN(LINE_BYTES, size - at);
        if (!memcmp(found + at, right + at, length))
            continue;
        end += sprintf(end, "%08" PRIx64 ": ", range.start + at);
        for (size_t i = at; i < at + length; i++) {
            *end++ = digits[found[i] >> 4];
            *end++ = digits[found[i] & 0xf];
        }
        *end++ = '\n';
    }
    return text;
}

static int open_directory(struct home *home)
{
    return sys_result(
        openat(home_fd(home), DISPLACED_NAME, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
}

static int sync_name(struct home *home, int dir_fd)
{
    if (!home_store(home)->local)
        return store_sync(home_store(home));

    int err = sync_directory(dir_fd);
    return err ? err : sync_directory(home_fd(home));
}

/* A file that cannot be written offers the same bytes at every read. */
static bool ends_with(int fd, uint64_t size, const char *text)
{
    size_t length = strlen(text);
    AUTO_FREE char *tail = xcalloc(length + 1, 1);

    return size >= length && pread_full(fd, tail, length, size - length) > 0 && !strcmp(tail, text);
}

/* A large file that is all wrong must not fill the disk, so a patch leaves as much as it takes. */
static int append(int fd, uint64_t size, const char *text)
{
    struct statvfs disk;

    if (!fstatvfs(fd, &disk) && disk.f_blocks && size > disk.f_bfree * disk.f_frsize)
        return -ENOSPC;
    return pwrite_full(fd, text, strlen(text), size);
}

static int open_patch(struct home *home, int64_t id, int *dir_fd)
{
    AUTO_FREE char *name = xasprintf("%" PRId64, id);
    int flags = O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;

    if (mkdirat(home_fd(home), DISPLACED_NAME, 0700) < 0 && errno != EEXIST)
        return -errno;
    *dir_fd = open_directory(home);
    return *dir_fd < 0 ? *dir_fd : sys_result(openat(*dir_fd, name, flags, 0600));
}

int displaced_keep(struct home *home, int64_t id, struct range range, const uint8_t *found,
                   const uint8_t *right)
{
    AUTO_FREE char *text = dump_differences(range, found, right);
    AUTO_CLOSE int dir_fd = -1;
    struct stat st;

    caller_enter(home_owner(home));
    AUTO_CLOSE int fd = open_patch(home, id, &dir_fd);
    caller_leave(home_owner(home));

    int err = fd < 0 ? fd : sys_result(fstat(fd, &st));
    if (!err && !st.st_size)
        err = sync_name(home, dir_fd);
    if (!err && !ends_with(fd, (uint64_t)st.st_size, text))
        err = append(fd, (uint64_t)st.st_size, text);
    return err ? err : sys_result(fsync(fd));
}

char *displaced_path(struct home *home, int64_t id)
{
    AUTO_FREE char *name = xasprintf(DISPLACED_NAME "/%" PRId64, id);
    struct stat st;

    return fstatat(home_fd(home), name, &st, AT_SYMLINK_NOFOLLOW) < 0 || !st.st_size
               ? NULL
               : xasprintf("%s/" HOME_NAME "/%s", home_source(home), name);
}

void displaced_expire(struct home *home)
{
    time_t oldest = realtime_ns() / NS_PER_S - KEEP_SECONDS;
    AUTO_CLOSE int dir_fd = open_directory(home);
    DIR *dir = dir_fd < 0 ? NULL : opendir(fd_path(dir_fd).text);
    struct stat st;

    if (!dir)
        return;
    for (const struct dirent *next; (next = readdir(dir));)
        if (!fstatat(dir_fd, next->d_name, &st, AT_SYMLINK_NOFOLLOW) && st.st_mtime < oldest)
            unlinkat(dir_fd, next->d_name, 0);
    closedir(dir);
}
