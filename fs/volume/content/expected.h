/*
 * Holding a file to a sum from elsewhere, which says that it is wrong but not where.
 *
 * Such a record has RECORD_EXPECTED, that sum as its total, and no segment sums. Its finding covers
 * the whole file, so no byte is served, learnt or partly overwritten. The flag goes with the
 * finding: when the file is emptied, accepted, or found at an open to have the expected sum.
 */
#pragma once

#include "fs/volume/content/handle.h"

/* The CRCs `sums->known` of any file, read with no record. `cancel` may be NULL. */
int sum_unrecorded(int fd, struct pipeline *pipeline, const struct cancel *cancel,
                   struct known_sums *sums, uint64_t *size);

/* The file's recorded CRCs, after reading whatever lacks them. */
int handle_total(struct handle *handle, const struct cancel *cancel, struct known_sums *total);

/*
 * For a file that had no sums when it was opened: records them if they are as `expected`, and
 * otherwise makes it `modified`. -ECHANGED if it changed meanwhile, or read differently twice.
 */
int handle_expect(struct handle *handle, const struct known_sums *expected,
                  const struct cancel *cancel);

/*
 * For a repair's draft of such a file, at `fd`: gives it the recorded mtime, makes it durable, and
 * reads it back from the disk. -EDAMAGE unless that has the expected sum.
 */
int expected_seal_draft(struct content *content, struct file *file, int fd,
                        const struct cancel *cancel);

/* That draft has its name, and was opened blindly. Ends the finding, and records its sums. */
int expected_confirm_draft(struct handle *handle);
