/* How SQLite reaches a catalog's files. */
#include <stdio.h>

#include "db/query.h"

_Static_assert(SQLITE_VERSION_NUMBER >= 3037000, "crcfs needs SQLite 3.37 or later");

#define VFS_NAME "crcfs"

/* SQLite would resolve /proc/self/fd/N/x to a path, which in an in-place mount leads into it. */
static int keep_path(sqlite3_vfs *vfs, const char *path, int size, char *out)
{
    (void)vfs;
    return snprintf(out, (size_t)size, "%s", path) < size ? SQLITE_OK : SQLITE_CANTOPEN;
}

static void register_vfs(void)
{
    static sqlite3_vfs vfs;

    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0); /* its counters take a global lock */
    vfs = *sqlite3_vfs_find(NULL);
    vfs.zName = VFS_NAME;
    vfs.xFullPathname = keep_path;
    sqlite3_vfs_register(&vfs, false);
}

const char *vfs_name(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, register_vfs);
    return VFS_NAME;
}
