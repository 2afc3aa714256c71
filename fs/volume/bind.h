/*
 * Inside fs/volume: which record a name has. Everything here needs volume.names.
 *
 * The path is the identity. The inode is a hint, by which a record follows a file that was renamed
 * or linked outside the mount. Two rules hold after a bind: an inode has at most one record that is
 * in use, and names share a record only while they share an inode.
 */
#pragma once

#include "fs/volume/file.h"

/* Makes the directory's record, and those above it, if need be. */
int bind_directory(struct node *dir, int64_t *id);

enum bind_mode {
    BIND_EXISTING, /* -ENOENT rather than make a record */
    BIND_CREATE,
    BIND_FRESH, /* the file has just been made, and its name has no entry */
};

/* Returns a reference to the record of a regular file. `place` may be all zeros if it has none. */
int bind_file(struct node *node, const struct place *place, const struct inode *inode,
              enum bind_mode mode, struct file **out);

/* As bind_file(), at `place` if the node is still there, and otherwise wherever it is now. */
int bind_wherever(struct node *node, const struct place *place, const struct inode *inode,
                  enum bind_mode mode, struct file **out);

/* ---- entries.c: changes to the catalog's tree ---- */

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

/* What stands on the disk at an entry's path. -ENOENT if nothing of its kind does. */
int entry_stat(struct volume *volume, const struct entry *entry, struct inode *inode);

/* Deletes a record, unless it has a name: then -EEXIST. */
int orphan_delete(struct volume *volume, int64_t id);
