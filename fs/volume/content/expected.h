/*
 * Holding a file to checksums that say that it is wrong, but not where: those of a manifest, or its
 * own digest.
 *
 * Such a record has RECORD_EXPECTED, those checksums, and no segment sums. Its finding covers the
 * whole file, so no byte is served, learnt, healed or partly overwritten. The flag goes with the
 * finding: when the file is emptied, accepted, or found at an open to have what is expected.
 */
#pragma once

#include "fs/volume/content/handle.h"

/* Gives up sums that an import has learnt and never judged. The file may be another by now. */
int handle_unlearn(struct handle *handle);

/*
 * For a file that had no sums when it was opened, and has just been read. Makes it `modified`,
 * for not being as `expected`. -ECHANGED if it has changed, or now reads differently.
 */
int handle_hold(struct handle *handle, const struct checksums *expected,
                const struct cancel *cancel);

/*
 * For a repair's draft of such a file, at `fd`: gives it the recorded mtime, makes it durable, and
 * reads it back from the disk. -EDAMAGE unless that is as expected.
 */
int expected_seal_draft(struct content *content, struct file *file, int fd,
                        const struct cancel *cancel);

/* That draft has its name, and was opened blindly. Ends the finding, and records its sums. */
int expected_confirm_draft(struct handle *handle);
