/*
 * In WAL mode only a checkpoint writes to the main file. So once one has put every commit there,
 * and more are held off, that file is a snapshot: it can be read at leisure, while changes pile up
 * in the WAL. This needs no second connection, no spare disk space, and no lock that lasts.
 */
#include "db/snapshot.h"

#include "db/query.h"

#define STEP MIB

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

/* Gives the checkpoints' interval, to put back. */
static int freeze(struct catalog *catalog, int64_t *interval)
{
    int logged = 0, done = 0;
    int err = catalog->frozen
                  ? -EBUSY
                  : query_number(catalog, "PRAGMA wal_autocheckpoint", NO_VALUES, interval);

    if (err)
        return err;

    /* A checkpoint cannot run in a transaction. The next query runs its changes again. */
    query_execute(catalog, "ROLLBACK", NO_VALUES);
    err = query_errno(catalog, sqlite3_wal_checkpoint_v2(
                                   catalog->db, "main", SQLITE_CHECKPOINT_PASSIVE, &logged, &done));
    if (err || done != logged)
        return err ? err : -EBUSY;
    sqlite3_wal_autocheckpoint(catalog->db, 0);
    catalog->frozen = true;
    catalog->spoilt = false;
    return 0;
}

/* Through SQLite's own descriptor, as closing another would drop its locks. Returns the count. */
static int read_main_file(struct catalog *catalog, void *buffer, int64_t offset)
{
    sqlite3_file *file;
    sqlite3_int64 size;
    int count = 0;

    catalog_lock(catalog);
    int result = sqlite3_file_control(catalog->db, "main", SQLITE_FCNTL_FILE_POINTER, &file);
    if (result == SQLITE_OK && (result = file->pMethods->xFileSize(file, &size)) == SQLITE_OK &&
        (count = (int)MIN(size - offset, (int64_t)STEP)) > 0)
        result = file->pMethods->xRead(file, buffer, count, offset);
    if (catalog->spoilt) /* by a full disk, on which the volume's own commits come first */
        count = -ENOSPC;
    catalog_unlock(catalog);
    return result == SQLITE_OK ? count : -EIO;
}

int catalog_snapshot(struct catalog *catalog, snapshot_writer *write, void *context)
{
    AUTO_FREE uint8_t *buffer = xcalloc(1, STEP);
    int64_t interval;
    int count = 0;

    catalog_lock(catalog);
    int err = freeze(catalog, &interval);
    catalog_unlock(catalog);
    if (err)
        return err;

    for (int64_t at = 0; !err && (count = read_main_file(catalog, buffer, at)) > 0; at += count) {
        if (at == 0)
            memset(buffer + JOURNAL_VERSIONS, 1, 2);
        err = write(context, buffer, (size_t)count);
    }
    catalog_lock(catalog);
    sqlite3_wal_autocheckpoint(catalog->db, (int)interval);
    catalog->frozen = false;
    catalog_unlock(catalog);
    return err ? err : count;
}
