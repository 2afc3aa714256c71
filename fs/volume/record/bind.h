/*
 * Inside fs/volume: which record a name has. Everything here needs volume.names.
 *
 * The path is the identity. The inode is a hint, by which a record follows a file that was renamed
 * or linked outside the mount. Two rules hold after a bind: an inode has at most one record that is
 * in use, and names share a record only while they share an inode.
 */
#pragma once

#include "fs/volume/record/file.h"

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

/* Binds each hard link whose hint is from before the volume was copied. It can take a while. */
int bind_outdated_links(struct volume *volume);

/* As bind_file(), at `place` if the node is still there, and otherwise wherever it is now. */
int bind_wherever(struct node *node, const struct place *place, const struct inode *inode,
                  enum bind_mode mode, struct file **out);
