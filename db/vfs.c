/* How SQLite reaches a catalog's files. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/text.h"
#include "db/query.h"

_Static_assert(SQLITE_VERSION_NUMBER >= 3037000, "crcfs needs SQLite 3.37 or later");

#define VFS_NAME "crcfs"

/* SQLite would resolve /proc/self/fd/N/x to a path, which in an in-place mount leads into it. */
static int keep_path(sqlite3_vfs *vfs, const char *path, int size, char *out)
{
    (void)vfs;
    return snprintf(out, (size_t)size, "%s", path) < size ? SQLITE_OK : SQLITE_CANTOPEN;
}

/*
 * SQLite reports ENOSPC as SQLITE_FULL, but EDQUOT as an I/O error, and after a failed commit it
 * has not saved the errno that would tell the two apart. So it is never shown EDQUOT.
 */
static ssize_t quota_as_full(ssize_t result)
{
    if (result < 0 && errno == EDQUOT)
        errno = ENOSPC;
    return result;
}

static ssize_t write_here(int fd, const void *data, size_t size)
{
    return quota_as_full(write(fd, data, size));
}

static ssize_t write_at(int fd, const void *data, size_t size, off_t offset)
{
    return quota_as_full(pwrite(fd, data, size, offset));
}

/* A file that has no name is opened by its descriptor, which is a link. */
static int flags_for(const char *path, int flags)
{
    const char *number = after_prefix(path, "/proc/self/fd/");

    return number && !strchr(number, '/') ? flags & ~O_NOFOLLOW : flags;
}

/* What SQLite cannot create it next tries to read, and that ENOENT would hide the cause. */
static int open_file(const char *path, int flags, int mode)
{
    static _Thread_local bool had_no_room;
    int fd = (int)quota_as_full(open(path, flags_for(path, flags), mode));

    if (fd < 0 && errno == ENOENT && had_no_room)
        errno = ENOSPC;
    had_no_room = fd < 0 && errno == ENOSPC && flags & O_CREAT;
    return fd;
}

/* These serve every connection of the process. Which write is used depends on SQLite's build. */
static void replace_system_calls(sqlite3_vfs *vfs)
{
    vfs->xSetSystemCall(vfs, "open", (sqlite3_syscall_ptr)open_file);
    vfs->xSetSystemCall(vfs, "write", (sqlite3_syscall_ptr)write_here);
    vfs->xSetSystemCall(vfs, "pwrite", (sqlite3_syscall_ptr)write_at);
    vfs->xSetSystemCall(vfs, "pwrite64", (sqlite3_syscall_ptr)write_at);
}

/* These follow the usual VFS's own part of an open file. */
struct methods {
    sqlite3_io_methods ours;
    const sqlite3_io_methods *usual;
};

static sqlite3_vfs *usual_vfs;

/*
 * SQLite reserves the WAL's index by writing a byte to each 4 KiB, which leaves holes where blocks
 * are smaller. A store to one on a full disk would be SIGBUS, so they are filled by a call instead.
 */
static int map_index(sqlite3_file *file, int region, int size, int extends, void volatile **out)
{
    const struct methods *methods = container_of(file->pMethods, struct methods, ours);
    int result = methods->usual->xShmMap(file, region, size, extends, out);

    if (result != SQLITE_OK || !*out || !madvise((void *)*out, (size_t)size, MADV_POPULATE_WRITE) ||
        errno != EFAULT)
        return result;
    *out = NULL;
    errno = ENOSPC;
    return SQLITE_FULL;
}

static int open_guarded(sqlite3_vfs *vfs, const char *name, sqlite3_file *file, int flags,
                        int *out_flags)
{
    struct methods *methods = (void *)((char *)file + vfs->szOsFile - sizeof(*methods));
    int result = usual_vfs->xOpen(vfs, name, file, flags, out_flags);

    if (result == SQLITE_OK && file->pMethods->iVersion > 1 && file->pMethods->xShmMap) {
        *methods = (struct methods){*file->pMethods, file->pMethods};
        methods->ours.xShmMap = map_index;
        file->pMethods = &methods->ours;
    }
    return result;
}

static void register_vfs(void)
{
    static sqlite3_vfs vfs;

    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0); /* its counters take a global lock */
    usual_vfs = sqlite3_vfs_find(NULL);
    vfs = *usual_vfs;
    vfs.szOsFile = (int)(ROUND_UP((size_t)vfs.szOsFile, sizeof(void *)) + sizeof(struct methods));
    vfs.xOpen = open_guarded;
    vfs.zName = VFS_NAME;
    vfs.xFullPathname = keep_path;
    replace_system_calls(&vfs);
    sqlite3_vfs_register(&vfs, false);
}

const char *vfs_name(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, register_vfs);
    return VFS_NAME;
}
