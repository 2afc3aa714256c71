/* Inside db/: the changes of the open transaction, and the clerk. Hold the catalog's lock. */
#pragma once

#include "db/query.h"

struct pending_change {
    struct pending_change *next;
    bool ends_group; /* a transaction may end after it */
    const char *sql;
    size_t count, size, subject_count;
    struct hash_link subjects[MAX_SUBJECTS]; /* while it is deferred */
    struct value values[];                   /* followed by the bytes that they point to */
};

/* Runs a change, or defers it, and keeps a copy. */
int pending_add(struct catalog *catalog, const char *sql, struct values values);

/* `kept` is the first change to keep, or NULL. */
void pending_forget_before(struct catalog *catalog, const struct pending_change *kept);

/* Reopens the transaction, with the changes that have run, if SQLite has none open. */
int pending_resume(struct catalog *catalog, bool for_writing);

/* These do that for writing, and run the first deferred change, or all of them. */
int pending_run_next(struct catalog *catalog);
int pending_catch_up(struct catalog *catalog);

/* Does what it takes for a query to see every change to its subject; or for 0, to anything. */
int pending_prepare_query(struct catalog *catalog, uint64_t subject);

/* transaction.c: for the clerk, which may have `failed` to run a change. */
void transaction_commit_if_due(struct catalog *catalog, bool failed);

/* clerk.c: another change has been deferred. */
void clerk_note_change(struct clerk *clerk);

/* Without the lock. Accepts NULL. */
void clerk_stop(struct clerk *clerk);
