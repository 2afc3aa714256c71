#include "fs/volume/content/displaced.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "fs/volume/content/inside.h"

#define KEEP_SECONDS (90 * 24 * 3600)
#define LINE_BYTES 16 /* xxd takes no more unless it is told to */
#define LINE_SIZE (2 * (sizeof(uint64_t) + LINE_BYTES) + sizeof(": \n"))

/* It ends a line that a crash has cut short. With no space, xxd would read on into the next. */
#define FRESH_LINE " \n"

/* Patches must not fill the disk. Each leaves ten times its size, or a tenth of the disk, free. */
#define SPARE_FACTOR 10
#define SPARE_MIN (8 * MIB)

static size_t dump_size(uint64_t bytes)
{
    return sizeof(FRESH_LINE) + DIV_ROUND_UP(bytes, LINE_BYTES) * LINE_SIZE;
}

static char *dump_differences(struct range range, const uint8_t *found, const uint8_t *right)
{
    size_t size = range.end - range.start;
    char *text = xcalloc(dump_size(size), 1), *end = stpcpy(text, FRESH_LINE);

    for (size_t at = 0; at < size; at += LINE_BYTES) {
        size_t length = MIN(LINE_BYTES, size - at);
        if (!memcmp(found + at, right + at, length))
            continue;
        end += sprintf(end, "%08" PRIx64 ": ", range.start + at);
        end = hex_encode(end, found + at, length);
        *end++ = '\n';
    }
    return text;
}

static int check_room(int fd, uint64_t size, uint64_t growth)
{
    struct statvfs disk;

    if (fstatvfs(fd, &disk) < 0 || !disk.f_blocks) /* some FUSE stores give no size */
        return 0;

    uint64_t spare =
        MIN(SPARE_FACTOR * (size + growth), disk.f_blocks * disk.f_frsize / SPARE_FACTOR);
    return disk.f_bavail * disk.f_frsize < growth + MAX(spare, SPARE_MIN) ? -ENOSPC : 0;
}

int displaced_admit(struct content *content, uint64_t bytes)
{
    return check_room(home_fd(content->home), 0, dump_size(bytes));
}

/* An id alone would not do. It outlasts a rewrite, and is given out again after a restore. */
static char *name_of_version(struct file *file)
{
    return xasprintf("%" PRId64 "-%" PRIx64, file_id(file),
                     (uint64_t)file_view(file).record.stamp.mtime);
}

static int open_directory(int parent_fd, const char *name, bool create)
{
    if (parent_fd < 0)
        return parent_fd;
    if (create && mkdirat(parent_fd, name, 0700) < 0 && errno != EEXIST)
        return -errno;
    return sys_result(openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
}

static int sync_names(struct home *home, int top, int dir)
{
    int err = sync_directory(dir);

    if (!err)
        err = sync_directory(top);
    if (!err)
        err = sync_directory(home_fd(home));
    return err || home_store(home)->local ? err : store_sync(home_store(home));
}

/* Its name is durable before it has any content. The time has no colons, which exFAT refuses. */
static int open_patch(const struct patch *patch, uint64_t *size)
{
    struct home *home = patch->content->home;
    AUTO_FREE char *version = name_of_version(patch->file);
    struct short_text name = format_time(patch->found);
    int flags = O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
    struct stat st;

    for (char *colon; (colon = strchr(name.text, ':'));)
        *colon = '.';
    caller_enter(home_owner(home));
    AUTO_CLOSE int top = open_directory(home_fd(home), DISPLACED_NAME, true);
    AUTO_CLOSE int dir = open_directory(top, version, true);
    int fd = dir < 0 ? dir : sys_result(openat(dir, name.text, flags, 0600));
    caller_leave(home_owner(home));

    int err = fd < 0 ? fd : sys_result(fstat(fd, &st));
    *size = err ? 0 : (uint64_t)st.st_size;
    if (!err && !*size)
        err = sync_names(home, top, dir);
    if (err)
        close_if_open(&fd);
    return err ? err : fd;
}

static bool ends_with(int fd, uint64_t size, const char *text)
{
    size_t length = strlen(text);
    AUTO_FREE char *tail = xcalloc(length + 1, 1);

    return size >= length && pread_full(fd, tail, length, size - length) > 0 && !strcmp(tail, text);
}

/* A file that cannot be written offers the same bytes at every read, which only renews them. */
static int append(int fd, uint64_t size, const char *text)
{
    if (ends_with(fd, size, text))
        return sys_result(futimens(fd, NULL));

    int err = check_room(fd, size, strlen(text));
    return err ? err : pwrite_full(fd, text, strlen(text), size);
}

int displaced_keep(const struct patch *patch, struct range range, const uint8_t *found,
                   const uint8_t *right)
{
    uint64_t size;
    AUTO_FREE char *text = dump_differences(range, found, right);
    AUTO_CLOSE int fd = open_patch(patch, &size);
    int err = fd < 0 ? fd : append(fd, size, text);

    return err ? err : sys_result(fsync(fd));
}

char *displaced_path(struct content *content, struct file *file)
{
    AUTO_FREE char *version = name_of_version(file);
    AUTO_CLOSE int top = open_directory(home_fd(content->home), DISPLACED_NAME, false);
    AUTO_CLOSE int dir = open_directory(top, version, false);

    return dir < 0 ? NULL
                   : xasprintf("%s/" HOME_NAME "/" DISPLACED_NAME "/%s", home_source(content->home),
                               version);
}

/* Deletes the old files so many `levels` below a directory, and old directories once empty. */
static void prune(int parent_fd, const char *name, int levels, time_t oldest)
{
    AUTO_CLOSE int fd = open_directory(parent_fd, name, false);
    DIR *dir = fd < 0 ? NULL : opendir(fd_path(fd).text);
    struct stat st;

    if (!dir)
        return;
    for (const struct dirent *next; (next = readdir(dir));) {
        if (next->d_name[0] == '.' || fstatat(fd, next->d_name, &st, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        if (levels > 1)
            prune(fd, next->d_name, levels - 1, oldest);
        if (st.st_mtime < oldest)
            unlinkat(fd, next->d_name, levels > 1 ? AT_REMOVEDIR : 0);
    }
    closedir(dir);
}

void displaced_expire(struct content *content)
{
    int64_t findings;

    if (!home_is_read_only(content->home) &&
        !catalog_count_findings(home_catalog(content->home), &findings) && !findings)
        prune(home_fd(content->home), DISPLACED_NAME, 2, realtime_ns() / NS_PER_S - KEEP_SECONDS);
}
