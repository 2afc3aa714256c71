/*
 * Digests of a file that is on the disk.
 *
 * They are made from the slices of a pass, as each is checked, and are kept only if the pass was
 * unbroken: from the start, in order, with no damage and no writer in between. Those that the
 * record has already are made again beside a new one, and must come out the same. If one does not,
 * twice, the file is corrupt as a whole, and is held to it as expected.h describes.
 */
#pragma once

#include "fs/volume/content/verify.h"

struct reading {
    checksum_set wanted;
    bool afresh; /* read it even if they are known, and check every digest that is */
    const struct cancel *cancel;
    slice_visitor *visit; /* unless NULL, gets each good slice; after a retry, from 0 again */
    void *context;
};

/*
 * All that is known of the file, which includes what is `wanted`. Reads it only if some of that is
 * lacking: -EDAMAGE if it is damaged then, and -EBUSY if it keeps changing.
 */
int handle_fixity(struct handle *handle, const struct reading *reading, struct fixity *fixity);

/*
 * For a caller that verifies the slices itself. From now on they go into the file's digests,
 * if it lacks one of the volume's or this is to be `deep`. Returns whether they do: then one thread
 * has to take all the slices, and holes count as slices too.
 */
bool handle_begin_digests(struct handle *handle, bool deep);

/*
 * After the last slice. If the pass was broken, as by damage that has been healed since, this reads
 * the file again, and `pace`, unless it is NULL, gets each slice. A finding is no error.
 */
int handle_finish_digests(struct handle *handle, const struct cancel *cancel, slice_visitor *pace,
                          void *context);
