/*
 * Noticing that a catalog has gone back in time.
 *
 * SQLite takes a WAL that is damaged or deleted for one that a crash cut short, and carries on with
 * what came before. An old catalog file that was put back by hand looks just as sound. Files that
 * were changed since would then be blamed for differing from their records.
 *
 * So every commit counts itself in the catalog. After each sync of the WAL that count is written to
 * a small file beside it, the *witness*, which is not synced. A crash can leave the witness behind
 * the catalog, but never ahead of it. If it is ahead, commits that were durable have been lost.
 */
#pragma once

#include "db/catalog.h"

#define WITNESS_SUFFIX "-witness"

/* A point in a catalog's life. All zeros if it is unknown. */
struct moment {
    int64_t commits;
    int64_t time; /* seconds; only for telling people */
};

/* Of the last commit. A private copy keeps that of its original. */
struct moment catalog_moment(struct catalog *catalog);

/* What the witness of the catalog `name` has seen; nothing, if that is about to be replaced. */
struct moment witness_read(int dir_fd, const char *name);

/* Durably removes a witness that tells of another catalog than the one that is now at `name`. */
int witness_dismiss(int dir_fd, const char *name);

/* From now on the witness follows the catalog. Call it once the two have been compared. */
void catalog_start_witness(struct catalog *catalog);

/* A catalog that was restored, and so knowingly went back. Both are in seconds. */
struct rewind {
    int64_t to; /* the last change that it knew of, or 0 if that is unknown */
    int64_t at; /* when that was done */
};

/* -ENOENT if there is none. A put of NULL removes it. */
int catalog_get_rewind(struct catalog *catalog, struct rewind *rewind);
int catalog_put_rewind(struct catalog *catalog, const struct rewind *rewind);
