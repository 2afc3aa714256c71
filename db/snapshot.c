/*
 * In WAL mode only a checkpoint writes to the main file. So once one has put every commit there,
 * and more are held off, that file is a snapshot: it can be read at leisure, while changes pile up
 * in the WAL. This needs no second connection, no spare disk space, and no lock that lasts.
 *
 * The reader may be slow, or stopped for good, so the volume comes first. A snapshot is
 * *overtaken*, and checkpoints go on, when the WAL has grown too large, when the disk is full, or
 * when it has stalled and another is waiting. Its reader finds that out at its next step.
 */
#include "db/snapshot.h"

#include "db/query.h"

#define STEP MIB

/* The WAL may grow to this, or to the size of a larger catalog, which takes longer to copy. */
#define WAL_LIMIT (32 * MIB)

#define STALLED_NS (5 * NS_PER_S)

/* In SQLite's header. */
#define JOURNAL_VERSIONS 18 /* two bytes: 1 for a rollback journal, 2 for a WAL */
#define APPLICATION_ID_AT 68

bool is_catalog_file(int fd)
{
    char header[APPLICATION_ID_AT + 4];

    return pread_full(fd, header, sizeof(header), 0) == sizeof(header) &&
           !memcmp(header, "SQLite format 3", 16) && !memcmp(header + APPLICATION_ID_AT, "CRCF", 4);
}

bool is_in_wal_mode(int fd)
{
    uint8_t version;

    return pread_full(fd, &version, 1, JOURNAL_VERSIONS) == 1 && version == 2;
}

bool has_unknown_mode(int fd)
{
    uint8_t version;

    return pread_full(fd, &version, 1, JOURNAL_VERSIONS) == 1 && version > 2;
}

uint64_t catalog_size(struct catalog *catalog)
{
    int64_t size = 0;

    query_number(catalog, "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size",
                 NO_VALUES, &size);
    return (uint64_t)size;
}

struct snapshot {
    int64_t interval;  /* of SQLite's own checkpoints, to put back */
    int64_t wal_limit; /* pages */
    int64_t last_step;
};

void snapshot_overtake(struct catalog *catalog)
{
    if (catalog->snapshot) /* this also takes watch_wal() away */
        sqlite3_wal_autocheckpoint(catalog->db, (int)catalog->snapshot->interval);
    catalog->snapshot = NULL;
}

/* SQLite calls it after each commit, in place of its own checkpoints. */
static int watch_wal(void *context, sqlite3 *db, const char *name, int pages)
{
    struct catalog *catalog = context;

    (void)db, (void)name;
    if (pages >= catalog->snapshot->wal_limit)
        snapshot_overtake(catalog);
    return SQLITE_OK;
}

static int freeze(struct catalog *catalog, struct snapshot *snapshot)
{
    int logged = 0, done = 0;

    if (catalog->snapshot && monotonic_ns() - catalog->snapshot->last_step < STALLED_NS)
        return -EBUSY;
    snapshot_overtake(catalog);

    int err = query_number(catalog, "PRAGMA wal_autocheckpoint", NO_VALUES, &snapshot->interval);
    if (!err)
        err = query_number(catalog,
                           "SELECT max(page_count, ? / page_size) "
                           "FROM pragma_page_count, pragma_page_size",
                           VALUES(INT(WAL_LIMIT)), &snapshot->wal_limit);
    if (err)
        return err;

    /* A checkpoint cannot run in a transaction. The next query runs its changes again. */
    query_execute(catalog, "ROLLBACK", NO_VALUES);
    err = query_errno(catalog, sqlite3_wal_checkpoint_v2(
                                   catalog->db, "main", SQLITE_CHECKPOINT_PASSIVE, &logged, &done));
    if (err || done != logged)
        return err ? err : -EBUSY;
    sqlite3_wal_hook(catalog->db, watch_wal, catalog);
    snapshot->last_step = monotonic_ns();
    catalog->snapshot = snapshot;
    return 0;
}

/* Through SQLite's own descriptor, as closing another would drop its locks. Returns the count. */
static int read_main_file(struct catalog *catalog, void *buffer, int64_t offset)
{
    sqlite3_file *file;
    sqlite3_int64 size = 0;
    int result = sqlite3_file_control(catalog->db, "main", SQLITE_FCNTL_FILE_POINTER, &file);

    if (result == SQLITE_OK)
        result = file->pMethods->xFileSize(file, &size);

    int count = (int)MIN(size - offset, (int64_t)STEP);
    if (result == SQLITE_OK && count > 0)
        result = file->pMethods->xRead(file, buffer, count, offset);
    return result == SQLITE_OK ? count : -EIO;
}

static int take_step(struct catalog *catalog, struct snapshot *snapshot, void *buffer,
                     int64_t offset)
{
    catalog_lock(catalog);
    int count = catalog->snapshot == snapshot ? read_main_file(catalog, buffer, offset) : -ECHANGED;
    snapshot->last_step = monotonic_ns();
    catalog_unlock(catalog);
    return count;
}

int catalog_snapshot(struct catalog *catalog, snapshot_writer *write, void *context)
{
    AUTO_FREE uint8_t *buffer = xcalloc(1, STEP);
    struct snapshot snapshot;

    catalog_lock(catalog);
    int err = freeze(catalog, &snapshot);
    catalog_unlock(catalog);

    for (int64_t offset = 0; !err;) {
        int count = take_step(catalog, &snapshot, buffer, offset);
        if (count <= 0) {
            err = count;
            break;
        }
        if (offset == 0)
            memset(buffer + JOURNAL_VERSIONS, 1, 2);
        err = write(context, buffer, (size_t)count, (uint64_t)offset);
        offset += count;
    }
    catalog_lock(catalog);
    if (catalog->snapshot == &snapshot)
        snapshot_overtake(catalog);
    catalog_unlock(catalog);
    return err;
}
