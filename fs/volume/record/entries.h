/* Inside fs/volume: changes to the catalog's tree. Everything here needs volume.names. */
#pragma once

#include "fs/volume/record/file.h"

/* Only builds the struct. */
struct entry entry_make(int64_t parent, const char *name, bool is_dir, int64_t id);

/* Gives the record a name, in place of any entry that is there. */
int entry_put(struct volume *volume, const struct entry *entry);

/* Removes an entry, with all below it. Records left with no name go, and their findings close. */
int entry_drop(struct volume *volume, const struct entry *entry, const char *reason);
int entry_drop_at(struct volume *volume, int64_t parent, const char *name, bool is_dir,
                  const char *reason);

/* Follows a rename on the disk; the `id`s are not used. Deletes the intent `serial` with it. */
int entry_rename(struct volume *volume, const struct entry *from, const struct entry *to,
                 bool exchange, int64_t serial);

/* Gives the entry a record of its own, if it shares one. Returns a reference in either case. */
int entry_unshare(struct volume *volume, const struct entry *entry, struct file **out);

/* -ENOENT if the entry has been removed or replaced since it was read. */
int entry_recheck(struct volume *volume, const struct entry *entry);

/* What stands on the disk at an entry's path. -ENOENT if nothing of its kind does. */
int entry_stat(struct volume *volume, const struct entry *entry, struct inode *inode);

/* Deletes a record, unless it has a name: then -EEXIST. */
int orphan_delete(struct volume *volume, int64_t id);
