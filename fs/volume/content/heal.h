/*
 * Healing: putting damage right from parity and the mirror, unasked. And keeping that parity.
 *
 * Reads and writes heal by themselves. These are for whoever goes over a whole file.
 */
#pragma once

#include "fs/volume/content/verify.h"

/*
 * Heals what is known to be bad, as far as it may be written back. `checked` says that all of the
 * file has been verified since it was opened. The caller clears the ranges of `healed`, which is of
 * the kind STATE_HEALED if there are any. Afterwards the finding has nothing that another healed.
 */
int handle_heal(struct handle *handle, bool checked, const struct cancel *cancel,
                struct finding *healed);

/* Whether it has damage that is to be healed, and all that is known of that can be had. */
bool handle_can_be_healed(struct handle *handle, const struct cancel *cancel);

/*
 * As search_segment(), of the segment at `offset`, for a file whose damage is to be healed. Returns
 * its length. It writes nothing.
 */
ssize_t handle_find_segment(struct handle *handle, uint64_t offset, void *buffer);

/*
 * From now on the slices that are verified go into any parity that their stripe lacks. If it
 * `audits`, parity that is there is read, and counts only if it is intact.
 */
void handle_begin_parity(struct handle *handle, bool audits);

/*
 * Makes whatever parity is still lacking, unless the file is being written. That takes another read
 * of those stripes, and `pace`, unless it is NULL, gets each slice. Only -EUNSTORED fills `error`.
 */
int handle_finish_parity(struct handle *handle, const struct cancel *cancel, slice_visitor *pace,
                         void *context, struct error *error);
