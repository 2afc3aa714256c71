/*
 * SQLite keeps the pages of deleted rows in the file, for later ones. With incremental auto-vacuum
 * it can move the file's last pages into those, a few in each commit, and the next WAL checkpoint
 * cuts the file short. That takes no room but the WAL's, and no memory but a step's.
 *
 * It needs a map of each page's parent, which older catalogs lack, and only VACUUM can add. VACUUM
 * is one commit, with a copy of all that is in use in a temporary file and another in the WAL.
 */
#include "db/shrink.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "db/query.h"

/* Below these, what is unused will soon be used again, and nobody misses it. */
#define WASTE_MIN (256 * KIB)
#define WASTE_SHARE 4 /* a quarter */

#define STEP "PRAGMA incremental_vacuum(64)"
#define INCREMENTAL 2 /* of PRAGMA auto_vacuum */

/* A rewrite of this much holds up a mount no longer than an ordinary WAL checkpoint or two. */
#define QUICK_REWRITE (16 * MIB)

struct usage {
    uint64_t used, unused; /* bytes */
    bool is_incremental;
};

/* False if it cannot be told, or this catalog is not to be shrunk. */
static bool measure(struct catalog *catalog, struct usage *usage)
{
    int64_t size, pages, unused, mode;

    if (catalog->main_fd < 0 || catalog->commit_error || catalog->cannot_shrink ||
        query_number(catalog, "PRAGMA page_size", NO_VALUES, &size) ||
        query_number(catalog, "PRAGMA page_count", NO_VALUES, &pages) ||
        query_number(catalog, "PRAGMA freelist_count", NO_VALUES, &unused) ||
        query_number(catalog, "PRAGMA auto_vacuum", NO_VALUES, &mode))
        return false;
    *usage = (struct usage){(uint64_t)((pages - unused) * size), (uint64_t)(unused * size),
                            mode == INCREMENTAL};
    return true;
}

static bool is_wasteful(const struct usage *usage)
{
    return usage->unused >= MAX(WASTE_MIN, (usage->used + usage->unused) / WASTE_SHARE);
}

bool catalog_is_wasteful(struct catalog *catalog)
{
    struct usage usage;

    catalog_lock(catalog);
    bool is = measure(catalog, &usage) && is_wasteful(&usage);
    catalog_unlock(catalog);
    return is;
}

/* On a full disk the WAL keeps its room, which the next deletion will need. */
static void cut_files(struct catalog *catalog)
{
    query_execute(catalog, "ROLLBACK", NO_VALUES); /* measuring has begun one, for reading */
    if (!transaction_empty_wal(catalog) || !ballast_restore(&catalog->ballast))
        return;
    sqlite3_busy_timeout(catalog->db, 0); /* another program's query is not waited for */
    sqlite3_wal_checkpoint_v2(catalog->db, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
    sqlite3_busy_timeout(catalog->db, BUSY_TIMEOUT_MS);
}

static int note_result(struct catalog *catalog, int err)
{
    if (!err || err == -ENOSPC || err == -EBUSY) /* the next change brings another try */
        return 0;
    catalog->cannot_shrink = true;
    if (is_catalog_damage(err))
        return -ECATALOG;
    log_notice("cannot shrink the catalog: %s", error_text(err));
    return 0;
}

/* ---- Rewriting an older catalog ---- */

static bool has_room_to_rewrite(const struct catalog *catalog, uint64_t used)
{
    AUTO_CLOSE int fd = open(temporary_directory(), O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct stat ours, temporary;

    if (fd < 0 || fstat(fd, &temporary) < 0 || fstat(catalog->dir_fd, &ours) < 0)
        return false;
    return disk_can_spare(fd, used) &&
           disk_can_spare(catalog->dir_fd, ours.st_dev == temporary.st_dev ? 2 * used : used);
}

static int read_verdict(void *unused, const struct value *row, bool intact)
{
    (void)unused, (void)intact;
    return row[0].data && !strcmp(row[0].data, "ok") ? 0 : -ECATALOG;
}

/* Rows that a damaged page hides would be left out, and the damage could no longer be seen. */
static int rewrite(struct catalog *catalog)
{
    int err = transaction_commit_script(catalog, "");

    if (!err)
        err = check_pages(catalog, "PRAGMA quick_check(1)", read_verdict, NULL);
    if (err)
        return err;
    err = query_script(catalog, "PRAGMA temp_store = FILE; PRAGMA cache_spill = ON;"
                                "PRAGMA auto_vacuum = INCREMENTAL; VACUUM");
    query_script(catalog, "PRAGMA temp_store = MEMORY; PRAGMA cache_spill = OFF");
    catalog->pages = 0;
    cut_files(catalog);
    return err;
}

int catalog_make_shrinkable(struct catalog *catalog, uint64_t limit)
{
    struct usage usage;
    int err = 0;

    catalog_lock(catalog);
    if (measure(catalog, &usage) && !usage.is_incremental && usage.used <= limit &&
        !catalog->snapshot && has_room_to_rewrite(catalog, usage.used))
        err = note_result(catalog, rewrite(catalog));
    catalog_unlock(catalog);
    return err;
}

/* ---- Shrinking in steps ---- */

/* The ballast is for deletions, so a step has only the room that the WAL can get without it. */
static int move_pages(struct catalog *catalog)
{
    int err = transaction_commit_script(catalog, STEP);

    if (err == -ENOSPC && transaction_empty_wal(catalog))
        err = transaction_commit_script(catalog, STEP);
    if (err == -ENOSPC)
        err = transaction_commit_script(catalog, "PRAGMA incremental_vacuum(1)");
    return err;
}

/* Once begun, it goes on until no page is unused. Returns as catalog_shrink(). */
static int take_step(struct catalog *catalog)
{
    struct usage usage;

    if (!measure(catalog, &usage) || !(catalog->is_shrinking || is_wasteful(&usage)))
        return 0;
    if (catalog->snapshot) /* the steps would pile up in the WAL, and spoil it */
        return 1;
    if (!usage.is_incremental)
        return catalog_make_shrinkable(catalog, QUICK_REWRITE);

    int err = usage.unused ? move_pages(catalog) : 0;
    catalog->is_shrinking = !err && usage.unused;
    if (catalog->is_shrinking)
        return 1;
    cut_files(catalog);
    return note_result(catalog, err);
}

int catalog_shrink(struct catalog *catalog, int64_t duration_ns)
{
    int64_t deadline = monotonic_ns() + duration_ns;

    for (;;) {
        catalog_lock(catalog);
        int result = take_step(catalog);
        bool is_put_off = catalog->snapshot;
        catalog_unlock(catalog);
        if (result <= 0 || is_put_off || monotonic_ns() >= deadline)
            return result;
        if (catalog->lock_waiters) /* or this thread would have the lock again before they woke */
            sleep_ms(1);
    }
}
