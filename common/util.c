#include "common/util.h"

#include <errno.h>
#include <linux/fs.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "common/log.h"

void close_if_open(const int *fd)
{
    if (*fd >= 0)
        close(*fd);
}

void free_at_exit(void *pointer_to_pointer)
{
    free(*(void **)pointer_to_pointer);
}

static void *must_exist(void *pointer)
{
    if (!pointer) {
        log_error("out of memory");
        abort();
    }
    return pointer;
}

void *xcalloc(size_t count, size_t size)
{
    return must_exist(calloc(MAX(count, 1), size));
}

void *xrealloc(void *old, size_t count, size_t size)
{
    return must_exist(reallocarray(old, MAX(count, 1), size));
}

char *xstrdup(const char *text)
{
    return must_exist(strdup(text));
}

char *xvasprintf(const char *format, va_list args)
{
    char *text;

    return must_exist(vasprintf(&text, format, args) < 0 ? NULL : text);
}

char *xasprintf(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    char *text = xvasprintf(format, args);
    va_end(args);
    return text;
}

bool all_zeros(const uint8_t *data, size_t size)
{
    return !size || (!data[0] && !memcmp(data, data + 1, size - 1));
}

int sys_result(int result)
{
    return result < 0 ? -errno : result;
}

ssize_t pread_full(int fd, void *buffer, size_t size, uint64_t offset)
{
    size_t done = 0;

    while (done < size) {
        ssize_t count = pread(fd, (char *)buffer + done, size - done, (off_t)(offset + done));
        if (count == 0)
            break;
        if (count > 0)
            done += (size_t)count;
        else if (errno != EINTR)
            return -errno;
    }
    return (ssize_t)done;
}

ssize_t read_full(int fd, void *buffer, size_t size)
{
    size_t done = 0;

    for (ssize_t count = -1; done < size && count != 0; done += (size_t)MAX(count, 0)) {
        count = read(fd, (char *)buffer + done, size - done);
        if (count < 0 && errno != EINTR)
            return -errno;
    }
    return (ssize_t)done;
}

int pwrite_full(int fd, const void *data, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = pwrite(fd, (const char *)data + done, size - done, (off_t)(offset + done));
        if (count == 0 || (count < 0 && errno != EINTR))
            return count ? -errno : -EIO;
        done += (size_t)MAX(count, 0);
    }
    return 0;
}

int sync_directory(int fd)
{
    return fsync(fd) < 0 && errno != EINVAL ? -errno : 0;
}

void overwrite_in_place(int fd)
{
    int flags = 0;

    if (ioctl(fd, FS_IOC_GETFLAGS, &flags) == 0 && !(flags & FS_NOCOW_FL))
        ioctl(fd, FS_IOC_SETFLAGS, &(int){flags | FS_NOCOW_FL});
}

const char *temporary_directory(void)
{
    const char *chosen = secure_getenv("TMPDIR");

    return chosen ? chosen : "/var/tmp";
}

void raise_descriptor_limit(void)
{
    struct rlimit files;

    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

int64_t clock_ns(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec * NS_PER_S + now.tv_nsec;
}

int64_t monotonic_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}

int64_t realtime_ns(void)
{
    return clock_ns(CLOCK_REALTIME);
}

void sleep_ms(unsigned milliseconds)
{
    struct timespec left = {milliseconds / 1000, milliseconds % 1000 * NS_PER_MS};

    while (nanosleep(&left, &left) < 0 && errno == EINTR)
        continue;
}

uint64_t random_number(void)
{
    uint64_t number;

    while (getrandom(&number, sizeof(number), 0) != sizeof(number))
        if (errno != EINTR)
            abort();
    return number;
}
