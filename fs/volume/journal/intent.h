/*
 * Intents: notes, made before a change, of what a crash may leave different.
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
 * Intents name directories by record, which is their node's tag, so the catalog and the disk must
 * agree on where the directories are. A rename of one is therefore done durably, step by step,
 * under a *move* intent.
 */
#pragma once

#include "fs/volume/journal/journal.h"

/* A wide intent covers the content of files up to this size. */
#define WIDE_FILE_SIZE (1 * MIB)

struct byte_cover {
    int64_t record;
    struct range needed;
    struct range padded; /* what a new intent covers, so that it serves for the next change too */
    bool may_be_wide;
    const char *outcome; /* if set, the change gets an intent of its own, which carries this */
    bool missed;         /* on return: no intent that was there would do */
};

/*
 * These write an intent unless there is one, and raise `ticket` to what catalog_wait() must
 * confirm before the disk is changed. Call them inside a change.
 */
int intent_cover_name(struct journal *journal, struct node *dir, int64_t dir_record,
                      const char *name, bool may_be_wide, uint64_t *ticket);
int intent_cover_bytes(struct journal *journal, struct node *node, struct byte_cover *cover,
                       uint64_t *ticket);

/* For a change to a file's times alone. Unless `insist`, it waits only beside a wide intent. */
int intent_cover_stamp(struct journal *journal, int64_t record, bool insist, uint64_t *ticket);

/* Whether a crash now might have recovery take the disk's word for some of the file. */
bool intent_is_in_flight(struct journal *journal, int64_t record, uint64_t size);

/* The catalog has learnt something that recovery will rely on: no change may overtake it. */
void intent_barrier(struct journal *journal);

/* Raises `ticket` to the last barrier, as each of the intent_cover functions does. */
void intent_heed_barrier(struct journal *journal, uint64_t *ticket);

/* Writes a move intent durably, and suspends wide intents until the end. The caller deletes it. */
int intent_begin_move(struct journal *journal, const char *from, const char *to, uint64_t inode,
                      bool exchange, int64_t *serial);

/* Follows every intent_begin_move(), even one that failed. */
void intent_end_move(struct journal *journal);
