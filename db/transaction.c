/*
 * The open transaction.
 *
 * SQLite writes nothing until COMMIT (cache_spill is off), and does not sync then. We sync the WAL
 * ourselves, outside the connection's lock, so that queries never wait behind it.
 *
 * When a commit fails, SQLite rolls back; but the files have changed all the same. So each change
 * stays pending until it has committed, and is run again into the next transaction.
 *
 * A file cannot be deleted without a commit, so a full disk must not stop commits:
 *
 *  - The database gets the room for its new pages before they commit. So the WAL can always be
 *    emptied into it, and written over.
 *  - Changes that are too many for the WAL commit in parts.
 *  - Only then is the ballast used, and what the commit leaves of it is taken back at once.
 */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/thread.h"
#include "db/pending.h"

/* Beyond these, the transaction commits by itself, which bounds SQLite's dirty pages. */
#define PENDING_CHANGES 2048
#define PENDING_BYTES (2 * MIB)

/* Where there is a clerk, others leave that to it until so many times as much is pending. */
#define CLERK_LEEWAY 4

/* On a full disk, the WAL is made to grow only if it cannot hold this many changes. */
#define FEW_CHANGES 16

/* While commits fail, this much may pile up. */
#define BACKLOG_BYTES (24 * MIB)

/* Once all of the WAL is in the database, the next commit writes over it and needs no new space. */
bool transaction_empty_wal(struct catalog *catalog)
{
    int frames = 0, moved = 0;

    snapshot_overtake(catalog);
    int result =
        sqlite3_wal_checkpoint_v2(catalog->db, NULL, SQLITE_CHECKPOINT_PASSIVE, &frames, &moved);
    return result == SQLITE_OK && moved == frames;
}

/* Takes the room that the database needs for so many pages, if the store can hold space. */
static int reserve_pages(struct catalog *catalog, int64_t pages)
{
    int64_t page_size;
    struct stat st;

    if (catalog->main_fd < 0 || pages <= catalog->pages)
        return 0;
    int err = query_number(catalog, "PRAGMA page_size", NO_VALUES, &page_size);
    if (err)
        return err;

    off_t size = pages * page_size;
    if (fstat(catalog->main_fd, &st) == 0 && size > st.st_size)
        err = sys_result(
            fallocate(catalog->main_fd, FALLOC_FL_KEEP_SIZE, st.st_size, size - st.st_size));
    return err == -ENOSPC || err == -EDQUOT ? -ENOSPC : 0;
}

int transaction_commit_reserved(struct catalog *catalog)
{
    int64_t pages = 0;
    struct moment next;
    int err = timeline_advance(catalog, &next);

    if (!err)
        err = query_number(catalog, "PRAGMA page_count", NO_VALUES, &pages);
    if (!err)
        err = reserve_pages(catalog, pages);
    if (!err)
        err = query_errno(catalog, query_execute(catalog, "COMMIT", NO_VALUES));
    if (err)
        return err;
    catalog->pages = pages;
    catalog->moment = next;
    return 0;
}

/* Commits the oldest `count` changes, and the rest of the group that the last is in. */
static int commit_part(struct catalog *catalog, size_t count)
{
    struct pending_change *last = catalog->pending;

    for (size_t taken = 1; last->next && (taken < count || !last->ends_group); taken++)
        last = last->next;

    struct pending_change *rest = last->next;
    if (rest)
        query_execute(catalog, "ROLLBACK", NO_VALUES);
    last->next = NULL;
    int err = pending_resume(catalog, true);
    if (!err)
        err = transaction_commit_reserved(catalog);
    last->next = rest;

    if (err) {
        query_execute(catalog, "ROLLBACK", NO_VALUES);
        return err;
    }
    pending_forget_before(catalog, rest);
    return 0;
}

static int commit_in_parts(struct catalog *catalog)
{
    size_t count = catalog->pending_count;
    bool wal_is_empty = false;

    while (catalog->pending) {
        int err = commit_part(catalog, count);
        if (!err) {
            wal_is_empty = false;
            continue;
        }
        catalog->untroubled = false;
        if (err != -ENOSPC)
            return err;

        if (!wal_is_empty && transaction_empty_wal(catalog))
            wal_is_empty = true;
        else if (count > FEW_CHANGES)
            count /= 2;
        else if (!ballast_release(&catalog->ballast))
            return err;
    }
    return 0;
}

static int commit(struct catalog *catalog)
{
    if (catalog->final_error || !catalog->pending)
        return catalog->final_error;

    catalog->depth++; /* or the end of one of its own queries would start another commit */
    int err = rescue_if_displaced(catalog);
    if (!err && catalog->unrun)
        err = pending_catch_up(catalog);
    if (!err)
        err = commit_in_parts(catalog);
    catalog->depth--;
    if (err)
        catalog->untroubled = false;
    ballast_take_back(&catalog->ballast, 0);
    if (err && err != catalog->commit_error)
        log_error("cannot write to the catalog: %s; changes to files are refused until it can be",
                  error_text(err));
    catalog->commit_error = err;
    if (err) {
        catalog->retry_at = monotonic_ns() + NS_PER_S;
        return err;
    }
    catalog->committed++;
    return 0;
}

int transaction_commit_script(struct catalog *catalog, const char *sql)
{
    int err = commit(catalog);

    if (!err)
        err = rescue_if_displaced(catalog);
    if (err)
        return err;
    err = pending_resume(catalog, true);
    if (!err)
        err = query_script(catalog, sql);
    if (!err)
        err = transaction_commit_reserved(catalog);
    if (err)
        query_execute(catalog, "ROLLBACK", NO_VALUES);
    return err;
}

static void commit_unless_just_failed(struct catalog *catalog)
{
    if (!catalog->commit_error || monotonic_ns() >= catalog->retry_at)
        commit(catalog);
}

void catalog_lock(struct catalog *catalog)
{
    if (pthread_mutex_trylock(&catalog->mutex)) {
        catalog->lock_waiters++;
        busy_mutex_lock(&catalog->mutex);
        catalog->lock_waiters--;
    }
    catalog->depth++;
}

static bool is_due(const struct catalog *catalog, size_t leeway)
{
    /* On a full disk little is left pending, so that the ballast shows how much room there is. */
    size_t divisor = catalog->ballast.is_short ? 32 : 1;

    return catalog->pending_count >= PENDING_CHANGES * leeway / divisor ||
           catalog->pending_bytes >= PENDING_BYTES * leeway / divisor;
}

void transaction_commit_if_due(struct catalog *catalog, bool failed)
{
    if (failed || is_due(catalog, 1))
        commit_unless_just_failed(catalog);
}

static void end_group(struct catalog *catalog)
{
    container_of(catalog->pending_end, struct pending_change, next)->ends_group = true;
    if (is_due(catalog, catalog->unrun && catalog->untroubled ? CLERK_LEEWAY : 1))
        commit_unless_just_failed(catalog);
}

void catalog_unlock(struct catalog *catalog)
{
    if (--catalog->depth == 0 && catalog->pending)
        end_group(catalog);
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
    struct moment moment = catalog->moment;
    catalog_unlock(catalog);

    if (!err && catalog->wal_fd >= 0 && fdatasync(catalog->wal_fd) < 0) {
        err = -errno;
        log_error("cannot sync the catalog: %s; changes to files are refused until the next mount",
                  error_text(err));
        catalog_lock(catalog);
        catalog_abandon(catalog, err); /* the kernel may have dropped the pages */
        catalog_unlock(catalog);
    }
    if (err)
        return err;
    witness_tell(catalog, moment);
    catalog->durable = committed;
    return 0;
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

int catalog_stay_in_place(struct catalog *catalog)
{
    catalog_lock(catalog);
    int err = catalog->final_error ? 0 : rescue_if_displaced(catalog);
    if (err) {
        catalog->commit_error = err;
        catalog->untroubled = false;
    } else if (!catalog->pending && !catalog->final_error) {
        catalog->commit_error = 0;
    }
    catalog_unlock(catalog);
    return err;
}

int catalog_sync(struct catalog *catalog)
{
    return catalog_wait(catalog, catalog_ticket(catalog));
}

/* 0, or why the last commit failed, or -ENOSPC while the catalog lives on its ballast. */
static int admit_growth(struct catalog *catalog)
{
    bool has_reserve = ballast_restore(&catalog->ballast);

    if (catalog->commit_error && has_reserve && catalog->depth == 1)
        commit_unless_just_failed(catalog);

    int err = catalog->final_error ? catalog->final_error : catalog->commit_error;
    if (!err && !has_reserve)
        err = -ENOSPC;
    catalog->untroubled = !err;
    return err;
}

int catalog_admit(struct catalog *catalog, enum demand demand)
{
    int err = 0;

    if (catalog->untroubled)
        return 0;
    catalog_lock(catalog);
    if (demand == DEMAND_GROW)
        err = admit_growth(catalog);
    else if (demand == DEMAND_CHANGE && ballast_is_nearly_spent(&catalog->ballast))
        err = -ENOSPC;
    else if (catalog->pending_bytes >= BACKLOG_BYTES)
        err = catalog->commit_error;
    catalog_unlock(catalog);
    return err;
}
