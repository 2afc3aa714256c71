/*
 * Putting a file back as its record has it.
 *
 * The record never changes, and only bytes that match it are written, over bytes that do not. So
 * a repair needs no intent: cut short anywhere, it leaves a finding that is no larger, and that the
 * next check closes as far as it can. A missing file is built under no name, and then given its
 * own.
 */
#pragma once

#include "fs/volume/io/handle.h"

struct mending;

/* A segment that is to be put right. */
struct wound {
    uint64_t offset;
    uint32_t length;
    struct known_sums sums;
};

/* `handle` is the file at the entry, or NULL if there is none. Nothing is written yet. */
int mending_open(struct volume *volume, const struct entry *entry, struct handle *handle,
                 struct mending **out);
void mending_close(struct mending *mending);

/* Whether the file's size or mtime says that somebody has changed it outside the mount. */
bool mending_would_undo_edits(const struct mending *mending);

/* Steps `wound`, at first all zeros, to the next. -ENOENT at the end. */
int mending_next(struct mending *mending, struct wound *wound);

/* Whether `data` matches every sum of the wound's, of which there must be one. */
bool wound_is_healed_by(const struct wound *wound, const void *data);

/* -EDAMAGE if `data` does not match the record. */
int mending_put(struct mending *mending, const struct wound *wound, const void *data);

/* Makes what was put durable, reads it back, and takes it out of the finding. */
int mending_commit(struct mending *mending);

/* Once every wound has been put: gives the file its size too, and commits. */
int mending_complete(struct mending *mending);

/* The same for a missing file, which appears at `place`. */
int mending_restore(struct mending *mending, const struct place *place);
