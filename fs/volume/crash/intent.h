/*
 * Inside fs/volume: the crash protocol.
 *
 * Files and the catalog cannot change atomically, so after a crash either may be ahead of the
 * other. They may differ only in these ways, each of which recover.c can find and resolve:
 *
 *  1. A *provisional* record, one made since the last checkpoint, may be wrong in any way.
 *     Recovery drops it. So creating and filling a file needs no intent.
 *  2. Anything else that differs is covered by an *intent*. The intent is durable before the disk
 *     changes, and commits no later than the catalog's side of the change.
 *  3. A *checkpoint* waits for the changes in progress, makes the store durable, and only then
 *     retires intents and ends the provisional state of records.
 *
 * An *exact* intent names an entry or a range of bytes. Every change writes one. In bulk work, a
 * *wide* intent over a directory or subtree stands in for it until it commits, which saves the
 * wait. Recovery finds what a wide intent hides by inode, size and ctime, so it may stand in only
 * for changes that show there: to names, and appending to or emptying a small file.
 *
 * A rename or a chmod moves ctime too, and must not pass for a write, or recovery would sum rotten
 * bytes afresh. So these write an exact intent for no bytes. While a file has an intent that is not
 * *wide-born*, all its changes wait for their own, and recovery need not go by its ctime.
 *
 * Intents name directories by record, so the catalog and the disk must agree on where the
 * directories are. A rename of one is therefore done durably, step by step, under a *move* intent.
 */
#pragma once

#include "fs/volume/tree/node.h"

/* A wide intent covers the content of files up to this size. */
#define WIDE_FILE_SIZE (1 * MIB)

struct intents {
    pthread_mutex_t mutex;
    struct hash_table table;
    int64_t last_serial;
    uint64_t epoch;   /* counts snapshots */
    uint64_t barrier; /* a ticket that every change waits for */
    bool moving;
    size_t wide_count, wide_content_count;

    /* Since the last snapshot: the waits that a wide intent would have saved, and where. */
    unsigned misses;
    int64_t common[ANCESTRY_MAX];
    size_t common_count;
};

enum cover_flag {
    COVER_WIDE = 1,     /* a wide intent may stand in */
    COVER_REPLACES = 2, /* bytes known to be bad are being replaced */
};

/*
 * These write an intent unless there is one, and raise `ticket` to what must be durable before
 * the change. Call them between change_begin() and change_end().
 *
 * The intent for bytes covers `padded`, if one that covers `needed` is not already there; `missed`
 * says whether that was so.
 */
int intent_cover_name(struct node *dir, int64_t dir_record, const char *name, unsigned flags,
                      uint64_t *ticket);
int intent_cover_bytes(struct node *node, int64_t record, struct range needed, struct range padded,
                       unsigned flags, uint64_t *ticket, bool *missed);

/* For a change to a file's ctime that leaves its bytes alone. `file` may be NULL. */
int intent_cover_stamp(struct file *file, uint64_t *ticket);

/* The same, and waits for the ticket. */
int intent_await_stamp(struct file *file);

/* The catalog has learnt something that recovery will rely on: no change may overtake it. */
void intent_barrier(struct volume *volume);

/* Raises `ticket` to the last barrier, as each of the intent_cover functions does. */
void intent_heed_barrier(struct volume *volume, uint64_t *ticket);

/* Writes a move intent durably, and suspends wide intents until the end. The caller deletes it. */
int intent_begin_move(struct volume *volume, const char *from, const char *to, uint64_t inode,
                      bool exchange, int64_t *serial);

/* Follows every intent_begin_move(), even one that failed. */
void intent_end_move(struct volume *volume);

/* For checkpoints: starts a new epoch; retires what has not been used in it. */
void intents_snapshot(struct volume *volume);
int intents_retire(struct volume *volume);

/* Of those that have not been retired. */
size_t intents_count(struct volume *volume);

/* Frees their memory. The catalog keeps their rows. */
void intents_free(struct intents *intents);
