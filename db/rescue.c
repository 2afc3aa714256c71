/*
 * A catalog whose files are moved while it is open, as a pool's mover does to whatever it finds.
 *
 * The connection then writes to files that have no name, and the copies at those names fall behind.
 * So each commit first looks whether the names still lead to our files. If not, the catalog is
 * copied from the connection to a new file, which takes their place:
 *
 *  1. The copy is made as NAME-copy, synced, and renamed to NAME-rescued.
 *  2. The WAL, its index and the witness are removed. They fit no database but their own.
 *  3. NAME-rescued becomes NAME.
 *
 * After a crash between 1 and 3, the next open finishes the job. A restore takes the same steps.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "db/query.h"

static void locate(struct catalog *catalog, uint64_t places[static 2])
{
    AUTO_FREE char *wal = xasprintf("%s-wal", catalog->name);

    places[0] = catalog->locate(catalog->locate_context, catalog->name);
    places[1] = catalog->locate(catalog->locate_context, wal);
}

void catalog_watch(struct catalog *catalog, file_locator *locator, void *context)
{
    catalog->locate = locator;
    catalog->locate_context = context;
    locate(catalog, catalog->places);
}

static bool is_displaced(struct catalog *catalog)
{
    uint64_t now[2];

    locate(catalog, now);
    for (size_t i = 0; i < ARRAY_SIZE(now); i++) {
        if (catalog->places[i] == PLACE_UNKNOWN)
            catalog->places[i] = now[i];
        if (now[i] != catalog->places[i] && now[i] != PLACE_UNKNOWN)
            return true;
    }
    return false;
}

/*
 * To the kernel, our file on a pool and the one that has its name are one inode, with one size and
 * one cache. Any change through a descriptor makes it ask for the size by that.
 */
static void forget_the_other(int fd)
{
    fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, 1);
    lseek(fd, 0, SEEK_END);
    posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
}

static int abort_unless_ok(void *unused, int count, char **verdicts, char **names)
{
    (void)unused, (void)names;
    return count != 1 || !verdicts[0] || strcmp(verdicts[0], "ok") != 0;
}

/* SQLite takes a read that comes short for zeros, so the copy is checked. */
static int copy_pages(struct catalog *catalog, const char *name)
{
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d/%s", catalog->dir_fd, name);
    sqlite3 *copy = NULL;
    int result = sqlite3_open_v2(path, &copy, SQLITE_OPEN_READWRITE, vfs_name());

    if (result == SQLITE_OK)
        result = sqlite3_exec(copy, "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = OFF",
                              NULL, NULL, NULL);

    sqlite3_backup *backup =
        result == SQLITE_OK ? sqlite3_backup_init(copy, "main", catalog->db, "main") : NULL;
    result = backup ? sqlite3_backup_step(backup, -1) : SQLITE_IOERR;
    sqlite3_backup_finish(backup);
    if (result == SQLITE_DONE)
        result = sqlite3_exec(copy, "PRAGMA quick_check(1)", abort_unless_ok, NULL, NULL);
    sqlite3_close(copy);
    return query_errno(catalog, result);
}

static int make_copy(struct catalog *catalog, const char *name)
{
    struct stat dir;

    unlinkat(catalog->dir_fd, name, 0);

    AUTO_CLOSE int fd = openat(catalog->dir_fd, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return -errno;
    if (geteuid() == 0 && !fstat(catalog->dir_fd, &dir) && dir.st_uid != 0 &&
        fchown(fd, dir.st_uid, dir.st_gid) < 0)
        return -errno;

    int err = copy_pages(catalog, name);
    return err ? err : sys_result(fsync(fd));
}

static int remove_beside(int dir_fd, const char *name, const char *suffix)
{
    AUTO_FREE char *beside = xasprintf("%s%s", name, suffix);

    return unlinkat(dir_fd, beside, 0) < 0 && errno != ENOENT ? -errno : 0;
}

int rescue_finish(int dir_fd, const char *name)
{
    static const char *const companions[] = {"-wal", "-shm", "-journal", WITNESS_SUFFIX};
    AUTO_FREE char *rescued = xasprintf("%s" RESCUED_SUFFIX, name);

    if (faccessat(dir_fd, rescued, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : -errno;

    int err = sync_directory(dir_fd);
    for (size_t i = 0; i < ARRAY_SIZE(companions) && !err; i++)
        err = remove_beside(dir_fd, name, companions[i]);
    if (!err)
        err = sync_directory(dir_fd);
    if (!err)
        err = sys_result(renameat(dir_fd, rescued, dir_fd, name));
    return err ? err : sync_directory(dir_fd);
}

/* What is pending is rolled back, and runs again on the new connection. */
static int rescue(struct catalog *catalog)
{
    AUTO_FREE char *copy = xasprintf("%s" COPY_SUFFIX, catalog->name);
    AUTO_FREE char *rescued = xasprintf("%s" RESCUED_SUFFIX, catalog->name);

    snapshot_overtake(catalog);
    query_execute(catalog, "ROLLBACK", NO_VALUES);
    sqlite3_db_release_memory(catalog->db);
    forget_the_other(catalog->main_fd);
    forget_the_other(catalog->wal_fd);

    int err = make_copy(catalog, copy);
    if (!err)
        err = sys_result(renameat(catalog->dir_fd, copy, catalog->dir_fd, rescued));
    if (err)
        unlinkat(catalog->dir_fd, copy, 0);
    else
        err = rescue_finish(catalog->dir_fd, catalog->name);
    if (err)
        return err;

    err = catalog_reconnect(catalog);
    if (err)
        catalog_abandon(catalog, err);
    return err;
}

int rescue_if_displaced(struct catalog *catalog)
{
    if (!catalog->locate || !is_displaced(catalog))
        return 0;

    /* Closing must not delete the WAL at that name, which is no longer ours. */
    sqlite3_db_config(catalog->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);

    int err = rescue(catalog);
    if (err && !catalog->commit_error)
        log_error("the catalog's files were moved or deleted while in use, and cannot be put "
                  "back: %s",
                  error_text(err));
    if (err)
        return err == -ENOSPC ? err : -EIO;
    log_notice("the catalog's files were moved or deleted while in use, and have been put back; "
               "keep movers away from them, or keep them elsewhere with db=");
    locate(catalog, catalog->places);
    return 0;
}
