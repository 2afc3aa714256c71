/*
 * A file that a pool's mover is taking to another disk.
 *
 * While the copy is being made the file is on both, and the pool shows whichever it searches first.
 * If that is the copy, the file seems to have shrunk. The original is still whole, on its own disk.
 */
#pragma once

#include "fs/volume/store/store.h"

/* Says whether `other`, on another disk, is the original of the file that the pool shows. */
typedef bool original_test(const void *context, const struct inode *shown,
                           const struct inode *other);

/* An O_PATH descriptor of the original of `fd`, whose stat is `shown`; or -ENOENT. */
int pool_find_original(const struct store *store, int fd, const struct inode *shown,
                       original_test *is_original, const void *context);

/* Whether the file at `path` has a name that rsync gives its copy of another in that directory. */
bool pool_is_named_as_copy(const struct store *store, const char *path, struct inode *original);

/* Whether such a file has changed lately, so that rsync may still be writing it. */
bool pool_is_unfinished_copy(const struct store *store, const char *path);
