/*
 * The changes that have yet to commit. Each is remembered, to run again if SQLite rolls it back.
 *
 * The last of them may not have run at all. Making a small file takes three changes, and nothing
 * reads them for a while. So a change that names its subjects can be *deferred*, for the clerk to
 * run. A query that names its own waits for that only if some deferred change shares it. Any other
 * statement runs them all first. So no query sees a row as it was before a change.
 *
 * A deferred change has been promised, and is never given up. If it fails it is tried again, and
 * until it succeeds nothing commits, and each query that would have to wait for it fails.
 */
#include "db/pending.h"

static uint64_t subject_hash(uint64_t subject)
{
    return hash_key(subject, NULL, 0);
}

static struct pending_change *append(struct catalog *catalog, const char *sql, struct values values)
{
    size_t size = sizeof(struct pending_change) + values.count * sizeof(struct value);

    for (size_t i = 0; i < values.count; i++)
        size += values.items[i].size;

    struct pending_change *change = xrealloc(NULL, 1, size);
    char *bytes = (char *)(change->values + values.count);

    *change = (struct pending_change){.sql = sql, .count = values.count, .size = size};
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
    return change;
}

static void defer(struct catalog *catalog, struct pending_change *change, struct values values)
{
    for (size_t i = 0; i < MAX_SUBJECTS && values.subjects[i]; i++)
        hash_insert(&catalog->unrun_subjects, &change->subjects[change->subject_count++],
                    subject_hash(values.subjects[i]));
    if (!catalog->unrun)
        catalog->unrun = change;
    clerk_note_change(catalog->clerk);
}

static void pass_unrun(struct catalog *catalog)
{
    struct pending_change *change = catalog->unrun;

    for (size_t i = 0; i < change->subject_count; i++)
        hash_remove(&catalog->unrun_subjects, &change->subjects[i]);
    catalog->unrun = change->next;
}

/* On a disk that is full or failing, the caller hears of trouble at once, if it is its own. */
int pending_add(struct catalog *catalog, const char *sql, struct values values)
{
    if (catalog->clerk && values.subjects[0] && (catalog->untroubled || catalog->unrun)) {
        defer(catalog, append(catalog, sql, values), values);
        return 0;
    }

    int err = pending_catch_up(catalog);
    if (!err)
        err = query_errno(catalog, query_execute(catalog, sql, values));
    if (!err)
        append(catalog, sql, values);
    else /* a statement that failed may have done half its work */
        query_execute(catalog, "ROLLBACK", NO_VALUES);
    return err;
}

void pending_forget_before(struct catalog *catalog, const struct pending_change *kept)
{
    while (catalog->pending != kept) {
        struct pending_change *change = catalog->pending;
        if (change == catalog->unrun)
            pass_unrun(catalog);
        catalog->pending = change->next;
        catalog->pending_count--;
        catalog->pending_bytes -= change->size;
        free(change);
    }
    if (!kept)
        catalog->pending_end = &catalog->pending;
}

static int run(struct catalog *catalog, const struct pending_change *change)
{
    struct values values = {change->values, change->count};

    return query_errno(catalog, query_execute(catalog, change->sql, values));
}

/*
 * A query that is a transaction of its own spends three system calls on the WAL's locks. So where
 * there are such locks, one transaction for reading lasts until there is something to write.
 */
int pending_resume(struct catalog *catalog, bool for_writing)
{
    bool idle = sqlite3_get_autocommit(catalog->db), has_locks = catalog->wal_fd >= 0;
    bool reading = !idle && has_locks && sqlite3_txn_state(catalog->db, "main") != SQLITE_TXN_WRITE;

    if (!idle && !reading)
        return 0;
    if (!for_writing && catalog->pending == catalog->unrun)
        return idle && has_locks ? query_errno(catalog, query_execute(catalog, "BEGIN", NO_VALUES))
                                 : 0;
    if (reading)
        query_execute(catalog, "ROLLBACK", NO_VALUES);

    int err = query_errno(catalog, query_execute(catalog, "BEGIN IMMEDIATE", NO_VALUES));
    for (struct pending_change *c = catalog->pending; c != catalog->unrun && !err; c = c->next)
        err = run(catalog, c);
    if (err)
        query_execute(catalog, "ROLLBACK", NO_VALUES);
    return err;
}

int pending_run_next(struct catalog *catalog)
{
    int err = pending_resume(catalog, true);

    if (!err)
        err = run(catalog, catalog->unrun);
    if (err)
        query_execute(catalog, "ROLLBACK", NO_VALUES);
    else
        pass_unrun(catalog);
    return err;
}

int pending_catch_up(struct catalog *catalog)
{
    int err = 0;

    while (!err && catalog->unrun)
        err = pending_run_next(catalog);
    return err ? err : pending_resume(catalog, true);
}

int pending_prepare_query(struct catalog *catalog, uint64_t subject)
{
    bool affected =
        catalog->unrun && (!subject || hash_find(&catalog->unrun_subjects, subject_hash(subject)));

    if (!affected)
        return pending_resume(catalog, false);

    int err = pending_catch_up(catalog);
    return err == -ECATALOG ? -ESTUCK : err;
}
