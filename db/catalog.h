/*
 * The catalog: one SQLite connection, shared by every thread of the process that owns the volume.
 *
 *  - A change joins the one open transaction, and every later query sees it at once.
 *  - Transactions commit in order, whenever no thread is inside catalog_lock(). So after a crash
 *    the catalog holds some prefix of the changes, and all that catalog_wait() has confirmed.
 *  - A commit that fails loses nothing: its changes stay pending, for the next one.
 *  - Every row ends in a check value. A row that fails it gives -ECATALOG, never its content.
 *
 * Functions return 0 or a negative errno, and -ENOENT for a row that does not exist.
 */
#pragma once

#include "common/log.h"

#define CATALOG_FORMAT 5

struct catalog;

enum catalog_mode {
    CATALOG_EXISTING,
    CATALOG_CREATE,  /* the tables too, if the file has none yet */
    CATALOG_SCRATCH, /* a private copy that vanishes on close; the original is only read */
};

/* Opens `name` in the directory `dir_fd`. Messages call it `label`. */
int catalog_open(int dir_fd, const char *name, const char *label, enum catalog_mode mode,
                 struct catalog **out, struct error *error);

/* Opens a file from catalog_snapshot() that nothing else is using. It is never synced. */
int catalog_open_private(int fd, const char *label, struct catalog **out, struct error *error);

/*
 * A finished file that is given a catalog's name with this suffix *is* that catalog from then on.
 * The function puts it in place, and removes the old one's WAL; each open does that first.
 */
#define RESCUED_SUFFIX "-rescued"
int rescue_finish(int dir_fd, const char *name);

/* Pending changes are lost: catalog_sync() first. */
void catalog_close(struct catalog *catalog);

/* Whether `name` is the catalog `catalog_name`, or one of the files kept beside it. */
bool catalog_owns_name(const char *catalog_name, const char *name);

/* A number that changes when the file of that name, beside the catalog, is moved or replaced. */
#define PLACE_UNKNOWN 0
typedef uint64_t file_locator(void *context, const char *name);

/* From now on, if its files are taken away, the catalog puts them back before it commits. */
void catalog_watch(struct catalog *catalog, file_locator *locator, void *context);

/* Sees to that now, though there may be nothing to commit. */
int catalog_stay_in_place(struct catalog *catalog);

/*
 * From now on a thread runs the commonest changes in batches, and they return at once. One that
 * fails is like a commit that fails. Without that thread, which may fail to start, all is as
 * before.
 */
void catalog_start_clerk(struct catalog *catalog);

/* The changes between these commit together. They nest. */
void catalog_lock(struct catalog *catalog);
void catalog_unlock(struct catalog *catalog);

/* Under catalog_lock(), when a group is left half done: nothing will ever commit again. */
void catalog_abandon(struct catalog *catalog, int err);

/* A ticket stands for all the changes so far. Waiting makes them durable; waiters share a sync. */
uint64_t catalog_ticket(struct catalog *catalog);
bool catalog_is_durable(struct catalog *catalog, uint64_t ticket);
int catalog_wait(struct catalog *catalog, uint64_t ticket);

/* Makes all the changes so far durable. */
int catalog_sync(struct catalog *catalog);

/* As its disk fills, the catalog refuses these in turn, so that the last stays possible. */
enum demand {
    DEMAND_GROW,   /* a new name, or more data */
    DEMAND_CHANGE, /* anything else that may add to the catalog */
    DEMAND_FREE,   /* deleting or shrinking a file */
};

/* 0, or why nothing of that kind may begin: a lack of room, or commits that are failing. */
int catalog_admit(struct catalog *catalog, enum demand demand);
