/* NVIDIA's batched CRC-32, as a peer. Its addresses are the device's. */
#pragma once

#include "common/util.h"

struct nvcomp_batch {
    uint64_t pointers, sizes; /* a uint64_t for each chunk */
    uint64_t results;         /* a uint32_t for each chunk */
    size_t count;
};

/* Says how to install it if it is absent. */
bool nvcomp_load(void);

/* Has it search for its best configuration for the batch, which nvcomp_run() then uses. */
bool nvcomp_tune(const struct nvcomp_batch *batch);

void nvcomp_run(const struct nvcomp_batch *batch, unsigned repeats);
