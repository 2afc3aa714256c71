/* Names that the catalog has and the disk may not. Both give -EVANISHED if the volume is gone. */
#pragma once

#include "fs/volume/binding/bind.h"

/*
 * Looks again, under the lock, whether an entry is on the disk. If it is not, a file gets a
 * `missing` finding (or is dropped, under outside=adopt), and a directory is dropped once it is
 * empty.
 */
int absence_check(struct binder *binder, const struct entry *entry, bool *absent);

/* Drops an entry that is damaged, or whose file has gone, because the user says so. */
int absence_accept(struct binder *binder, const struct entry *entry);
