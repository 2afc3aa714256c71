/* Names that the catalog has and the disk may not. These give -EVANISHED if the volume is gone. */
#pragma once

#include "fs/volume/binding/bind.h"

/* Looks again, under the lock, whether an entry is on the disk. Changes nothing. */
int absence_look(struct binder *binder, const struct entry *entry, bool *absent);

/*
 * The same, but if it is not, a file gets a `missing` finding, unless it is to be adopted, which
 * sets it aside, or ignored. A directory is dropped once it is empty.
 */
int absence_check(struct binder *binder, const struct entry *entry, bool *absent);

/* Drops an entry that is damaged, or whose file is gone or ignored, as the user says to. */
int absence_accept(struct binder *binder, const struct entry *entry);

/* Deletes the records that were set aside more than 30 days ago. */
int absence_expire(struct binder *binder);

/*
 * Of the directory `dir` or one above it, if something was mounted there and is no longer; or
 * -ENOENT. The caller frees `*path`.
 */
int absence_find_lost_mount(struct binder *binder, int64_t dir, char **path);

/* The user says that nothing need be mounted at this directory, unless something is. */
int absence_accept_lost_mount(struct binder *binder, const struct entry *dir);
