/*
 * Preloaded into a program, this counts its calls on the files below one directory, and makes a
 * chosen one fail, fall short, wait, or stop the process. shim.py steers it through a shared file.
 *
 * It also counts SQL statements, and can pass a full disk off as a full quota, which many kernels
 * are built without.
 */
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <sqlite3.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

#define NS_PER_S 1000000000LL
#define FD_PREFIX "/proc/self/fd/"
#define GATES 4

enum kind {
    LOOK = 1,
    READ = 2,
    WRITE = 4,
    CHANGE = 8,
    SYNC = 16,
    FILES = 32,
    CATALOG = 64,
};

/* Any other action is an errno. */
enum action {
    PROCEED = 0,
    SHORT = -1,
    STOP = -2,
    HOLD = -3, /* only the calling thread waits */
};

struct control {
    _Atomic int64_t kinds;     /* which calls count down */
    _Atomic int64_t countdown; /* the call that takes this to 0 is struck */
    _Atomic int64_t action;
    _Atomic int64_t lasting; /* so are all later ones */
    _Atomic int64_t hurry;   /* divides the length of timed waits; with 0 they never time out */
    _Atomic int64_t struck;  /* the kinds of the calls that were */
    _Atomic int64_t calls, file_bytes_read;
    char last_struck[256];
    char root[PATH_MAX];
    _Atomic int64_t gate;           /* where the next call to be held waits */
    _Atomic int64_t waiting[GATES]; /* set by such a call, and cleared to let it go on */
    _Atomic int64_t quota;          /* ENOSPC becomes EDQUOT, and every disk seems empty */
    _Atomic int64_t magic;          /* unless 0, the kind of every file system */
    _Atomic int64_t statements, statements_in_requests; /* of SQL */
};

static struct control *control;
static _Thread_local bool serves_requests; /* for all that can be told: it has been at the files */

__attribute__((constructor)) static void attach(void)
{
    const char *path = getenv("SHIM_CONTROL");
    int fd = (int)syscall(SYS_openat, AT_FDCWD, path, O_RDWR);
    void *shared = mmap(NULL, sizeof(*control), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    if (shared == MAP_FAILED)
        abort();
    close(fd);
    control = shared;
}

/* FILES, CATALOG, or 0 for what is none of the test's business. */
static unsigned locate(int fd, const char *name, char path[static 2 * PATH_MAX])
{
    char link[32];

    if (!strncmp(name, FD_PREFIX, strlen(FD_PREFIX)))
        fd = (int)strtol(name + strlen(FD_PREFIX), (char **)&name, 10);
    else if (name[0] == '/')
        fd = -1;
    snprintf(link, sizeof(link), FD_PREFIX "%d", fd);
    ssize_t length = fd < 0 ? 0 : readlink(link, path, PATH_MAX);
    snprintf(path + (length < 0 ? 0 : length), PATH_MAX, "%s%s",
             name[0] && name[0] != '/' ? "/" : "", name);

    if (strncmp(path, control->root, strlen(control->root)) != 0)
        return 0;
    return strstr(path, "/.crcfs") || strstr(path, "/catalog") ? CATALOG : FILES;
}

static void hold(void)
{
    _Atomic int64_t *waiting = &control->waiting[control->gate];

    *waiting = 1;
    while (*waiting)
        usleep(1000);
}

/* Returns the action, and sets errno if that is to fail. */
static int decide(const char *call, unsigned kind, int fd, const char *name, size_t size)
{
    char path[2 * PATH_MAX];
    int saved = errno;
    unsigned place = control ? locate(fd, name, path) : 0;

    errno = saved;
    if (!place)
        return PROCEED;
    kind |= place;
    serves_requests |= place == FILES;
    control->calls++;
    if (kind == (READ | FILES))
        control->file_bytes_read += (int64_t)size;
    if ((control->kinds & kind) != kind)
        return PROCEED;

    int64_t left = --control->countdown;
    if (left > 0 || (left < 0 && !control->lasting))
        return PROCEED;
    if (left == 0)
        snprintf(control->last_struck, sizeof(control->last_struck), "%s %.200s", call,
                 path + strlen(control->root));
    control->struck |= kind;

    int action = (int)control->action;
    if (action == STOP)
        raise(SIGSTOP);
    if (action == HOLD)
        hold();
    if (action > 0)
        errno = action;
    return action;
}

#define REAL(call)                               \
    ({                                           \
        static void *_Atomic real;               \
        if (!real)                               \
            real = dlsym(RTLD_NEXT, #call);      \
        (__typeof__(&(call)))atomic_load(&real); \
    })

static int disguise(int code)
{
    return code == ENOSPC && control && control->quota ? EDQUOT : code;
}

/* Passes on the result of a real call. */
static ssize_t relay(ssize_t result)
{
    if (result < 0)
        errno = disguise(errno);
    return result;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the lists bring their own */
#define WRAP(type, call, parameters, arguments, kind, fd, name)                               \
    type call parameters                                                                      \
    {                                                                                         \
        return decide(#call, kind, fd, name, 0) > 0 ? -1 : (type)relay(REAL(call) arguments); \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved */
/* clang-format off */
WRAP(int, statx, (int d, const char *n, int f, unsigned m, struct statx *x), (d, n, f, m, x), LOOK, d, n)
WRAP(int, fstat64, (int fd, struct stat64 *st), (fd, st), LOOK, fd, "")
WRAP(off64_t, lseek64, (int fd, off64_t at, int whence), (fd, at, whence), LOOK, fd, "")
WRAP(ssize_t, getdents64, (int fd, void *out, size_t size), (fd, out, size), LOOK, fd, "")
WRAP(int, ftruncate64, (int fd, off64_t size), (fd, size), CHANGE, fd, "")
WRAP(int, fallocate64, (int fd, int m, off64_t at, off64_t n), (fd, m, at, n), CHANGE, fd, "")
WRAP(int, mkdirat, (int d, const char *n, mode_t m), (d, n, m), CHANGE, d, n)
WRAP(int, mknodat, (int d, const char *n, mode_t m, dev_t v), (d, n, m, v), CHANGE, d, n)
WRAP(int, symlinkat, (const char *t, int d, const char *n), (t, d, n), CHANGE, d, n)
WRAP(int, linkat, (int d, const char *n, int e, const char *o, int f), (d, n, e, o, f), CHANGE, e, o)
WRAP(int, renameat2, (int d, const char *n, int e, const char *o, unsigned f), (d, n, e, o, f), CHANGE, d, n)
WRAP(int, unlinkat, (int d, const char *n, int f), (d, n, f), CHANGE, d, n)
WRAP(int, unlink, (const char *n), (n), CHANGE, -1, n)
WRAP(int, chmod, (const char *n, mode_t m), (n, m), CHANGE, -1, n)
WRAP(int, utimensat, (int d, const char *n, const struct timespec t[2], int f), (d, n, t, f), CHANGE, d, n)
WRAP(int, fchmod, (int fd, mode_t m), (fd, m), CHANGE, fd, "")
WRAP(int, futimens, (int fd, const struct timespec t[2]), (fd, t), CHANGE, fd, "")
WRAP(int, fsync, (int fd), (fd), SYNC, fd, "")
WRAP(int, fdatasync, (int fd), (fd), SYNC, fd, "")
WRAP(int, syncfs, (int fd), (fd), SYNC, fd, "")
/* clang-format on */

static int open_at(int dir_fd, const char *name, int flags, va_list rest)
{
    mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;

    if (decide("open", flags & O_CREAT ? CHANGE : LOOK, dir_fd, name, 0) > 0)
        return -1;
    return (int)relay(REAL(openat64)(dir_fd, name, flags, mode));
}

int openat64(int dir_fd, const char *name, int flags, ...)
{
    va_list rest;

    va_start(rest, flags);
    int fd = open_at(dir_fd, name, flags, rest);
    va_end(rest);
    return fd;
}

int open64(const char *name, int flags, ...)
{
    va_list rest;

    va_start(rest, flags);
    int fd = open_at(AT_FDCWD, name, flags, rest);
    va_end(rest);
    return fd;
}

struct dirent64 *readdir64(DIR *stream)
{
    return decide("readdir", LOOK, dirfd(stream), "", 0) > 0 ? NULL : REAL(readdir64)(stream);
}

ssize_t pread64(int fd, void *buffer, size_t size, off64_t offset)
{
    return decide("pread", READ, fd, "", size) > 0 ? -1 : REAL(pread64)(fd, buffer, size, offset);
}

/* As on a disk that fills, what is left of a short write is refused when it is tried again. */
ssize_t pwrite64(int fd, const void *data, size_t size, off64_t offset)
{
    static _Thread_local const char *refused;
    int action = decide("pwrite", WRITE, fd, "", size);
    bool is_rest = data == refused;

    refused = NULL;
    if (is_rest)
        errno = ENOSPC;
    if (is_rest || action > 0)
        return -1;
    if (action == SHORT && size > 1) {
        size /= 2;
        refused = (const char *)data + size;
    }
    return relay(REAL(pwrite64)(fd, data, size, offset));
}

int posix_fallocate64(int fd, off64_t offset, off64_t size)
{
    return disguise(REAL(posix_fallocate64)(fd, offset, size));
}

int fstatvfs64(int fd, struct statvfs64 *disk)
{
    int result = REAL(fstatvfs64)(fd, disk);

    if (result == 0 && control && control->quota) {
        disk->f_bfree = disk->f_bavail = disk->f_blocks;
        disk->f_ffree = disk->f_favail = disk->f_files;
    }
    return result;
}

int fstatfs64(int fd, struct statfs64 *fs)
{
    int result = REAL(fstatfs64)(fd, fs);

    if (result == 0 && control && control->magic)
        fs->f_type = control->magic;
    return result;
}

/* crcfs resets each statement once it has run. */
int sqlite3_reset(sqlite3_stmt *statement)
{
    control->statements++;
    control->statements_in_requests += serves_requests;
    return REAL(sqlite3_reset)(statement);
}

static int64_t nanoseconds(const struct timespec *time)
{
    return time->tv_sec * NS_PER_S + time->tv_nsec;
}

static struct timespec to_timespec(int64_t ns)
{
    return (struct timespec){ns / NS_PER_S, ns % NS_PER_S};
}

int pthread_cond_timedwait(pthread_cond_t *condition, pthread_mutex_t *mutex,
                           const struct timespec *deadline)
{
    int64_t hurry = control->hurry;
    struct timespec now;

    if (!hurry)
        return pthread_cond_wait(condition, mutex);
    clock_gettime(CLOCK_MONOTONIC, &now);
    struct timespec sooner =
        to_timespec(nanoseconds(&now) + (nanoseconds(deadline) - nanoseconds(&now)) / hurry);
    return REAL(pthread_cond_timedwait)(condition, mutex, &sooner);
}

/* A sleep is never cut to less than the tick of the clock that it may be there to outlast. */
int nanosleep(const struct timespec *length, struct timespec *left)
{
    int64_t asked = nanoseconds(length), hurry = control->hurry, least = NS_PER_S / 90;
    int64_t hurried = hurry ? asked / hurry : asked;
    struct timespec shorter = to_timespec(hurried > least ? hurried : least);

    return REAL(nanosleep)(asked > least ? &shorter : length, left);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
