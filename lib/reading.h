/* Inside lib/: one thread reads bytes of a descriptor in order, and sums them. */
#pragma once

#include "lib/engine.h"

struct reading {
    struct crcfs_engine *engine;
    const struct crcfs_range *range; /* for its descriptor and its tap */
    sum_set set;
    uint64_t offset, length; /* these may be CRCFS_HERE and CRCFS_TO_END */

    uint64_t summed;
    struct sums sums;
};

/*
 * Fills in the last two, with the CRCs from the GPU or from this thread. Returns 0, or a negative
 * errno: -ERANGE if the file ends first.
 */
int read_and_sum(struct reading *reading, bool on_gpu);
