/*
 * The crash protocol.
 *
 * Files and the catalog cannot change atomically, so after a crash either may be ahead of the
 * other. They may differ only in these ways, each of which upkeep/recover.c finds and resolves:
 *
 *  1. A *provisional* record, one made since the last checkpoint, may be wrong in any way.
 *     Recovery drops it. So creating and filling a file needs no intent.
 *  2. Anything else that differs is covered by an *intent*. The intent is durable before the disk
 *     changes, and commits no later than the catalog's side of the change.
 *  3. A *checkpoint* waits for the changes in progress, makes the store durable, and only then
 *     retires intents and ends the provisional state of records.
 *
 * For example, to overwrite a byte of an old file: begin a change, cover the byte's segment, wait
 * for the ticket, write, include the file in the next checkpoint, update its sums, end the change.
 *
 * The journal knows records only by their ids. intent.h has the kinds of intent.
 */
#pragma once

#include "fs/volume/node/tree.h"

struct journal;

/* Called in each checkpoint, once the files are durable, to store what is only in memory. */
typedef int journal_flusher(void *context);

/* journal_close() follows, even after an error. */
int journal_open(struct home *home, journal_flusher *flush, void *context, struct journal **out);

/* Start and stop the thread that takes checkpoints. Call the first once recovery is over. */
int journal_start(struct journal *journal);
void journal_stop(struct journal *journal);

/* Takes the last checkpoint, unless it was never started: then recovery still needs its intents. */
int journal_close(struct journal *journal);

/* Makes all that has happened so far durable. Hold no lock, and be in no change. */
int journal_checkpoint(struct journal *journal);

/* The catalog has something to commit, so a checkpoint is due in a few seconds. */
void journal_request(struct journal *journal);

/* ---- Changes ---- */

/*
 * Whether files may be changed: not on a read-only volume, nor while the catalog has too little
 * room for that `demand`. It may take a checkpoint.
 */
int journal_admit(struct journal *journal, enum demand demand);

struct change {
    struct journal *journal;
    unsigned side;
};

/* Bracket a change, from its intent to its sums. Checkpoints wait for it. They may nest. */
struct change change_begin(struct journal *journal);
void change_end(struct change change);

/* The next checkpoint must make this file or directory durable. */
void journal_include(struct journal *journal, struct node *node);

/* Makes one durable now. */
int journal_sync_node(struct journal *journal, struct node *node);

/* ---- Ids of records ---- */

/* A provisional one, with the names locked. Include the record's node in the same change. */
int64_t journal_new_id(struct journal *journal);

/* The id that is next to be given out, and the lowest that is provisional. */
int64_t journal_next_id(const struct journal *journal);
int64_t journal_provisional_from(const struct journal *journal);

/* What tells this use of an id from any before a crash or a restore. Lock the names. */
int journal_salt(struct journal *journal, int64_t id, uint64_t *salt);
