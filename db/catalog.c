/* Opening and closing. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/tempfile.h"
#include "common/text.h"
#include "db/pending.h"
#include "db/snapshot.h"

#define WAL_INDEX_SIZE (32 * KIB)

/* Everything that may stand beside a catalog. The lock belongs to fs/volume. */
static const char *const suffixes[] = {"",          "-wal",         "-shm",
                                       "-journal",  "-lock",        BALLAST_SUFFIX,
                                       COPY_SUFFIX, RESCUED_SUFFIX, WITNESS_SUFFIX};

bool catalog_owns_name(const char *catalog_name, const char *name)
{
    size_t length = strlen(catalog_name);

    for (size_t i = 0; i < ARRAY_SIZE(suffixes) && !strncmp(name, catalog_name, length); i++)
        if (!strcmp(name + length, suffixes[i]))
            return true;
    return false;
}

static void disconnect(struct catalog *catalog)
{
    query_finalize_all(catalog);
    sqlite3_close(catalog->db);
    catalog->db = NULL;
}

/* Returns SQLite's result. Exclusive locking needs no shared memory, but shuts out readers. */
static int connect_to(struct catalog *catalog, const char *path, bool create, bool exclusive)
{
    int flags =
        SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_EXRESCODE | SQLITE_OPEN_URI;

    disconnect(catalog);
    int result = sqlite3_open_v2(path, &catalog->db, flags, vfs_name());
    if (result == SQLITE_OK)
        result = sqlite3_busy_timeout(catalog->db, BUSY_TIMEOUT_MS);
    if (result == SQLITE_OK && exclusive)
        result = sqlite3_exec(catalog->db, "PRAGMA locking_mode = EXCLUSIVE", NULL, NULL, NULL);
    if (result == SQLITE_OK && create)
        result = sqlite3_exec(catalog->db,
                              "PRAGMA page_size = 8192; PRAGMA auto_vacuum = INCREMENTAL;"
                              "PRAGMA journal_mode = WAL",
                              NULL, NULL, NULL);
    if (result == SQLITE_OK)
        result = sqlite3_exec(catalog->db,
                              "PRAGMA synchronous = NORMAL;"
                              "PRAGMA cache_size = -16384;"
                              "PRAGMA cache_spill = OFF;"
                              "PRAGMA cell_size_check = ON;"
                              "PRAGMA journal_size_limit = 16777216;"
                              "PRAGMA secure_delete = OFF;"
                              "PRAGMA temp_store = MEMORY;"
                              "PRAGMA trusted_schema = OFF;"
                              "SELECT count(*) FROM sqlite_schema",
                              NULL, NULL, NULL);
    return result;
}

static int connect_with(struct catalog *catalog, const char *name, bool create, bool exclusive)
{
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d/%s", catalog->dir_fd, name);

    return connect_to(catalog, path, create, exclusive);
}

static bool lacks_shared_maps(int result)
{
    return result == SQLITE_IOERR_SHMOPEN || result == SQLITE_IOERR_SHMMAP ||
           result == SQLITE_IOERR_SHMSIZE;
}

static int connect_in_place(struct catalog *catalog, const char *name, bool create)
{
    int result = rescue_finish(catalog->dir_fd, name);

    if (result)
        return result;

    /* If SQLite made the file, it would let everyone read the names in it. */
    catalog->main_fd =
        openat(catalog->dir_fd, name, O_RDWR | O_CLOEXEC | (create ? O_CREAT : 0), 0600);
    if (create && catalog->main_fd < 0)
        return -errno;
    if (has_unknown_mode(catalog->main_fd))
        return -ECATALOG;
    ballast_open(&catalog->ballast, catalog->dir_fd, name);
    do {
        disconnect(catalog); /* which deletes the index of a try that has failed */
        result = connect_with(catalog, name, create, !wal_index_prepare(catalog->dir_fd, name));
    } while (query_errno(catalog, result) == -ENOSPC && ballast_release(&catalog->ballast));

    if (lacks_shared_maps(result)) {
        result = connect_with(catalog, name, create, true);
        if (result == SQLITE_OK && create)
            log_notice("the catalog's file system has no shared memory maps, so other programs "
                       "cannot query the catalog while crcfs has it open");
    }
    return query_errno(catalog, result);
}

static int copy_file(int from_dir, int to_dir, const char *name)
{
    AUTO_CLOSE int from = openat(from_dir, name, O_RDONLY | O_CLOEXEC);
    if (from < 0)
        return -errno;
    if (is_catalog_file(from) && has_unknown_mode(from))
        return -ECATALOG;
    AUTO_CLOSE int to = openat(to_dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (to < 0)
        return -errno;

    ssize_t count;
    while ((count = sendfile(to, from, NULL, GIB)) > 0)
        continue;
    return count < 0 ? -errno : 0;
}

/* SQLite finds a WAL by its name, so the copy is in a directory until it is open. */
static int connect_to_copy(struct catalog *catalog, int dir_fd, const char *name)
{
    AUTO_CLOSE int parent =
        sys_result(open(temporary_directory(), O_PATH | O_DIRECTORY | O_CLOEXEC));
    AUTO_FREE char *rescued = xasprintf("%s" RESCUED_SUFFIX, name);
    struct tempfile scratch;

    if (faccessat(dir_fd, rescued, F_OK, 0) == 0)
        name = rescued;

    AUTO_FREE char *wal = xasprintf("%s-wal", name);
    int err = parent < 0 ? parent : tempfile_open_directory(&scratch, parent);
    if (err)
        return err;
    catalog->dir_fd = openat(scratch.fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    err = catalog->dir_fd < 0 ? -errno : copy_file(dir_fd, catalog->dir_fd, name);
    if (!err && faccessat(dir_fd, wal, F_OK, 0) == 0)
        err = copy_file(dir_fd, catalog->dir_fd, wal);
    if (!err)
        err = query_errno(catalog, connect_with(catalog, name, false, true));
    if (!err)
        err = query_errno(catalog, query_execute(catalog, "PRAGMA journal_mode = WAL", NO_VALUES));
    if (!err)
        err = query_errno(catalog, query_execute(catalog, "PRAGMA synchronous = OFF", NO_VALUES));
    if (!err) /* a backup is not in WAL mode, and only a read opens its new WAL */
        err = query_number(catalog, "SELECT count(*) FROM sqlite_schema", NO_VALUES, &(int64_t){0});
    tempfile_close(&scratch);
    return err;
}

/* After a `kill -9` the WAL may hold commits that are only in the page cache. */
static int open_wal(struct catalog *catalog, const char *name)
{
    AUTO_FREE char *wal = xasprintf("%s-wal", name);

    /* A restored catalog is not in WAL mode yet. The first read makes the WAL. */
    static const char begin[] = "PRAGMA journal_mode = WAL; SELECT count(*) FROM sqlite_schema";
    int result = sqlite3_exec(catalog->db, begin, NULL, NULL, NULL);
    if (lacks_shared_maps(result))
        result = connect_with(catalog, name, false, true);

    int err = query_errno(catalog, result);
    if (err)
        return err;

    int fd = sys_result(openat(catalog->dir_fd, wal, O_RDWR | O_CLOEXEC));
    if (fd < 0)
        return fd;

    /* After a rescue it keeps its number, since another thread may be about to sync it. */
    if (catalog->wal_fd < 0) {
        catalog->wal_fd = fd;
    } else {
        err = MIN(sys_result(dup3(fd, catalog->wal_fd, O_CLOEXEC)), 0);
        close(fd);
    }
    if (!err)
        err = sys_result(fdatasync(catalog->wal_fd));
    return err ? err : sync_directory(catalog->dir_fd);
}

int catalog_reconnect(struct catalog *catalog)
{
    struct pending_change *pending = catalog->pending, *unrun = catalog->unrun;

    disconnect(catalog);
    close_if_open(&catalog->main_fd);
    ballast_close(&catalog->ballast);
    catalog->main_fd = -1;
    catalog->ballast = (struct ballast){.fd = -1};
    catalog->pages = 0;
    catalog->pending = catalog->unrun = NULL; /* or the queries of opening would run them */

    int err = connect_in_place(catalog, catalog->name, false);
    if (!err)
        err = open_wal(catalog, catalog->name);
    if (!catalog->db) /* queries must fail, and not crash */
        sqlite3_open(":memory:", &catalog->db);
    catalog->pending = pending;
    catalog->unrun = unrun;
    return err;
}

static struct catalog *catalog_new(void)
{
    struct catalog *catalog = xcalloc(1, sizeof(*catalog));

    catalog->sync_mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    catalog->mutex = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    catalog->dir_fd = catalog->main_fd = catalog->wal_fd = catalog->ballast.fd = -1;
    catalog->pending_end = &catalog->pending;
    return catalog;
}

static int finish_opening(struct catalog *catalog, int err, struct catalog **out)
{
    if (err) {
        catalog_close(catalog);
        return err;
    }
    timeline_load(catalog);
    *out = catalog;
    return 0;
}

int catalog_open(int dir_fd, const char *name, const char *label, enum catalog_mode mode,
                 struct catalog **out, struct error *error)
{
    struct catalog *catalog = catalog_new();
    int err;

    catalog->name = xstrdup(name);
    if (mode == CATALOG_SCRATCH) {
        err = connect_to_copy(catalog, dir_fd, name);
    } else {
        catalog->dir_fd = openat(dir_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        err =
            catalog->dir_fd < 0 ? -errno : connect_in_place(catalog, name, mode == CATALOG_CREATE);
    }
    if (mode == CATALOG_SCRATCH && (catalog->dir_fd < 0 || err == -ENOSPC || err == -EDQUOT))
        fail(error, err,
             "%s: cannot hold a copy of the catalog: %s; set TMPDIR to a directory with room",
             quoted(temporary_directory()), strerror(-err));
    else if (err)
        fail(error, err, "%s: %s", quoted(label), error_text(err));
    else
        err = schema_prepare(catalog, mode == CATALOG_CREATE, label, error);
    if (!err && mode != CATALOG_SCRATCH && (err = open_wal(catalog, name)))
        fail(error, err, "%s: %s", quoted(label), error_text(err));

    ballast_take_back(&catalog->ballast, 0);
    return finish_opening(catalog, err, out);
}

/* It takes no lock, which on NFS would meet that of its tempfile, and makes no file beside it. */
int catalog_open_private(int fd, const char *label, struct catalog **out, struct error *error)
{
    AUTO_FREE char *uri = xasprintf("file:/proc/self/fd/%d?nolock=1", fd);
    struct catalog *catalog = catalog_new();
    int err = query_errno(catalog, connect_to(catalog, uri, false, true));

    if (!err)
        err = query_script(catalog, "PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF");
    if (err)
        fail(error, err, "%s: %s", quoted(label), error_text(err));
    else
        err = schema_prepare(catalog, false, label, error);
    return finish_opening(catalog, err, out);
}

int catalog_open_model(struct catalog **out)
{
    struct catalog *catalog = catalog_new();
    struct error error;
    int err = query_errno(catalog, connect_to(catalog, ":memory:", false, false));

    return finish_opening(catalog, err ? err : schema_prepare(catalog, true, "", &error), out);
}

void catalog_close(struct catalog *catalog)
{
    struct stat wal = {0};

    clerk_stop(catalog->clerk);
    if (catalog->wal_fd >= 0)
        fstat(catalog->wal_fd, &wal);
    disconnect(catalog);
    pending_forget_before(catalog, NULL);
    hash_free(&catalog->unrun_subjects);
    close_if_open(&catalog->main_fd);
    close_if_open(&catalog->wal_fd);

    /* SQLite has removed the WAL and its index, and the next open will need their room again. */
    ballast_take_back(&catalog->ballast, (uint64_t)wal.st_size + WAL_INDEX_SIZE);
    ballast_close(&catalog->ballast);
    close_if_open(&catalog->dir_fd);
    free(catalog->name);
    free(catalog);
}
