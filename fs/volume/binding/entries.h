/* The catalog's tree of names. All but the last two need the binder locked. */
#pragma once

#include "fs/volume/binding/bind.h"

/* Only builds the struct. */
struct entry entry_make(int64_t parent, const char *name, bool is_dir, int64_t id);

/* Makes an entry where there is none, and removes one. Neither touches its record. */
int entry_add(struct binder *binder, const struct entry *entry);
int entry_remove(struct binder *binder, const struct entry *entry);

/* How many entries lead to a record. */
int entry_count(struct binder *binder, int64_t id, int64_t *count);

/* Removes an entry, with all below it. Records left with no name go, and their findings `end`. */
int entry_drop(struct binder *binder, const struct entry *entry, enum transition end);
int entry_drop_at(struct binder *binder, int64_t parent, const char *name, bool is_dir,
                  enum transition end);

/* Follows a rename on the disk; the `id`s are not used. Deletes the intent `serial` with it. */
int entry_rename(struct binder *binder, const struct entry *from, const struct entry *to,
                 bool exchange, int64_t serial);

/* Whether a record that is not provisional may lie below this directory. */
bool entry_may_hold_durable(struct binder *binder, int64_t dir);

/* -ENOENT if the entry has been removed or replaced since it was read. */
int entry_recheck(struct binder *binder, const struct entry *entry);

/* What stands on the disk at an entry's path. -ENOENT if nothing of its kind does. */
int entry_stat(struct binder *binder, const struct entry *entry, struct inode *inode);
