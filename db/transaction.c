/*
 * The open transaction.
 *
 * SQLite writes nothing until COMMIT (cache_spill is off), and does not sync then. We sync the WAL
 * ourselves, outside the connection's lock, so that queries never wait behind it.
 *
 * When a commit fails, SQLite rolls back; but the files have changed all the same. So each change
 * is remembered until it has committed, and is run again into the next transaction.
 */
#include <unistd.h>

#include "common/thread.h"
#include "db/query.h"

/* Beyond these, the transaction commits by itself, which bounds SQLite's dirty pages. */
#define PENDING_CHANGES 2048
#define PENDING_BYTES (2 * MIB)

/* While commits fail, this much may pile up. */
#define BACKLOG_BYTES (24 * MIB)

struct pending_change {
    struct pending_change *next;
    const char *sql;
    size_t count;
    struct value values[]; /* followed by the bytes that they point to */
};

void transaction_remember(struct catalog *catalog, const char *sql, struct values values)
{
    size_t size = sizeof(struct pending_change) + values.count * sizeof(struct value);

    for (size_t i = 0; i < values.count; i++)
        size += values.items[i].size;

    struct pending_change *change = xrealloc(NULL, 1, size);
    char *bytes = (char *)(change->values + values.count);

    *change = (struct pending_change){.sql = sql, .count = values.count};
    for (size_t i = 0; i < values.count; i++) {
        change->values[i] = values.items[i];
        change->values[i].data = bytes;
        if (values.items[i].size)
            bytes = mempcpy(bytes, values.items[i].data, values.items[i].size);
    }
    *catalog->pending_end = change;
    catalog->pending_end = &change->next;
    catalog->pending_count++;
    catalog->pending_bytes += size;
}

void transaction_forget(struct catalog *catalog)
{
    while (catalog->pending) {
        struct pending_change *change = catalog->pending;
        catalog->pending = change->next;
        free(change);
    }
    catalog->pending_end = &catalog->pending;
    catalog->pending_count = catalog->pending_bytes = 0;
}

/*
 * A query that is a transaction of its own spends three system calls on the WAL's locks. So where
 * there are such locks, one transaction for reading lasts until there is something to write.
 */
int transaction_resume(struct catalog *catalog, bool for_writing)
{
    bool idle = sqlite3_get_autocommit(catalog->db), has_locks = catalog->wal_fd >= 0;
    bool reading = !idle && has_locks && sqlite3_txn_state(catalog->db, "main") != SQLITE_TXN_WRITE;

    if (!idle && !reading)
        return 0;
    if (!for_writing && !catalog->pending)
        return idle && has_locks ? query_errno(catalog, query_execute(catalog, "BEGIN", NO_VALUES))
                                 : 0;
    if (reading)
        query_execute(catalog, "ROLLBACK", NO_VALUES);

    int result = query_execute(catalog, "BEGIN IMMEDIATE", NO_VALUES);
    for (struct pending_change *c = catalog->pending; c && result == SQLITE_DONE; c = c->next)
        result = query_execute(catalog, c->sql, (struct values){c->values, c->count});

    int err = query_errno(catalog, result);
    if (err)
        query_execute(catalog, "ROLLBACK", NO_VALUES);
    return err;
}

/* Once all of the WAL is in the database, the next commit writes over it and needs no new space. */
static bool empty_wal(struct catalog *catalog)
{
    int frames = 0, moved = 0;

    snapshot_overtake(catalog);
    int result =
        sqlite3_wal_checkpoint_v2(catalog->db, NULL, SQLITE_CHECKPOINT_PASSIVE, &frames, &moved);
    return result == SQLITE_OK && moved == frames;
}

/* False if there is nothing left to try. */
static bool make_room(struct catalog *catalog, bool *wal_is_empty)
{
    if (!*wal_is_empty && (*wal_is_empty = empty_wal(catalog)))
        return true;
    return ballast_release(&catalog->ballast);
}

static int commit(struct catalog *catalog)
{
    bool wal_is_empty = false;
    int err;

    if (catalog->final_error || !catalog->pending)
        return catalog->final_error;
    do {
        err = transaction_resume(catalog, true);
        if (!err)
            err = query_errno(catalog, query_execute(catalog, "COMMIT", NO_VALUES));
        if (err)
            catalog->untroubled = false;
    } while (err == -ENOSPC && make_room(catalog, &wal_is_empty));

    if (err && err != catalog->commit_error)
        log_error("cannot write to the catalog: %s; changes to files are refused until it can be",
                  catalog_strerror(err));
    catalog->commit_error = err;
    if (err) {
        catalog->retry_at = monotonic_ns() + NS_PER_S;
        return err;
    }
    transaction_forget(catalog);
    catalog->committed++;
    return 0;
}

static void commit_unless_just_failed(struct catalog *catalog)
{
    if (!catalog->commit_error || monotonic_ns() >= catalog->retry_at)
        commit(catalog);
}

void catalog_lock(struct catalog *catalog)
{
    busy_mutex_lock(&catalog->mutex);
    catalog->depth++;
}

void catalog_unlock(struct catalog *catalog)
{
    if (--catalog->depth == 0 &&
        (catalog->pending_count >= PENDING_CHANGES || catalog->pending_bytes >= PENDING_BYTES))
        commit_unless_just_failed(catalog);
    pthread_mutex_unlock(&catalog->mutex);
}

void catalog_abandon(struct catalog *catalog, int err)
{
    catalog->final_error = catalog->commit_error = err;
    catalog->untroubled = false;
}

uint64_t catalog_ticket(struct catalog *catalog)
{
    catalog_lock(catalog);
    uint64_t ticket = catalog->committed + (catalog->pending != NULL);
    catalog_unlock(catalog);
    return ticket;
}

bool catalog_is_durable(struct catalog *catalog, uint64_t ticket)
{
    return catalog->durable >= ticket;
}

static int commit_and_sync(struct catalog *catalog)
{
    catalog_lock(catalog);
    int err = commit(catalog);
    uint64_t committed = catalog->committed;
    catalog_unlock(catalog);

    if (!err && catalog->wal_fd >= 0 && fdatasync(catalog->wal_fd) < 0) {
        err = -errno;
        log_error("cannot sync the catalog: %s; changes to files are refused until the next mount",
                  catalog_strerror(err));
        catalog_lock(catalog);
        catalog_abandon(catalog, err); /* the kernel may have dropped the pages */
        catalog_unlock(catalog);
    }
    if (!err)
        catalog->durable = committed;
    return err;
}

int catalog_wait(struct catalog *catalog, uint64_t ticket)
{
    if (catalog_is_durable(catalog, ticket))
        return 0;
    pthread_mutex_lock(&catalog->sync_mutex);
    int err = catalog_is_durable(catalog, ticket) ? 0 : commit_and_sync(catalog);
    pthread_mutex_unlock(&catalog->sync_mutex);
    return err;
}

int catalog_sync(struct catalog *catalog)
{
    return catalog_wait(catalog, catalog_ticket(catalog));
}

int catalog_backlog(struct catalog *catalog)
{
    if (catalog->untroubled)
        return 0;
    catalog_lock(catalog);
    int err = catalog->pending_bytes >= BACKLOG_BYTES ? catalog->commit_error : 0;
    catalog_unlock(catalog);
    return err;
}

int catalog_room(struct catalog *catalog)
{
    if (catalog->untroubled)
        return 0;
    catalog_lock(catalog);
    bool has_reserve = ballast_restore(&catalog->ballast);
    if (catalog->commit_error && has_reserve && catalog->depth == 1)
        commit_unless_just_failed(catalog);
    int err = catalog->final_error ? catalog->final_error : catalog->commit_error;
    if (!err && !has_reserve)
        err = -ENOSPC;
    catalog->untroubled = !err;
    catalog_unlock(catalog);
    return err;
}
