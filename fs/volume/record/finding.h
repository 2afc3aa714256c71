/*
 * Inside fs/volume: what a difference between a file and its record means, and the finding that
 * keeps it. Everything here needs file.mutex.
 */
#pragma once

#include "fs/volume/record/file.h"

/* Compares the inode with the record. -EDAMAGE or -EEDITED if the size differs. */
int finding_observe(struct file *file, const struct inode *inode);

/* These bytes differ from the record. -EDAMAGE, -EEDITED, or -ECATALOG if the sums are to blame. */
int finding_mismatch(struct file *file, const struct inode *inode, uint64_t start, uint64_t end);

/* Whether a mismatch would be taken as an edit to follow, not as a finding. */
bool finding_is_adoptable(const struct file *file, const struct inode *inode);

/* These bytes are bad. Opens the finding or adds to it, and tells the listener of a new state. */
int finding_add(struct file *file, enum state state, uint64_t start, uint64_t end);

/* These bytes are right, or gone. The finding closes with the last of them. */
int finding_remove(struct file *file, uint64_t start, uint64_t end, const char *reason);

/* Moves any finding to the history, under `path` or, if that is NULL, a name of the record. */
int finding_close(struct file *file, const char *path, const char *reason);
