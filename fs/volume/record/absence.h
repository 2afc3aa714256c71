/* Names that the catalog has and the disk may not; and making the disk's word the truth. */
#pragma once

#include "fs/volume/io/handle.h"

/*
 * Looks again, under the lock, whether a catalog entry is on the disk. If it is not, a file gets a
 * `missing` finding (or is dropped, under outside=adopt), and a directory is dropped once it is
 * empty. -EVANISHED if the whole volume has vanished.
 */
int absence_check(struct volume *volume, const struct entry *entry, bool *absent);

/* The record of a directory, and whether it has moved since the last call. */
int directory_visit(struct node *dir, int64_t *id, bool *moved);

/* Forgets the sums of the file at an entry, or the entry itself if the file has gone. */
int entry_accept(struct volume *volume, const struct entry *entry, const char *path);
