/* What the lanes have cost lately, and what follows from it. The caller does the locking. */
#pragma once

#include "crc/sum.h"

struct gpu_costs {
    double trip_ns; /* of a batch with next to nothing in it */
    double byte_ns;
};

struct costs {
    double cpu_byte_ns[SUMS_CRC + 1]; /* on one thread, by sum_set */
    struct gpu_costs gpu;
};

/* Work that no lane has taken. */
struct backlog {
    uint64_t bytes;
    double cpu_ns; /* until the CPU's workers alone would have finished it */
};

/* Starts from a guess at the CPU's costs. The GPU's are measured when its lane opens. */
void costs_init(struct costs *costs);

/* One thread took `ns` over these bytes. */
void costs_observe_cpu(struct costs *costs, sum_set set, uint64_t bytes, int64_t ns);

/* `bytes` includes those that the GPU already had when this batch joined them. */
void costs_observe_gpu(struct costs *costs, uint64_t bytes, int64_t ns);

/* The bytes that a CPU worker should take at once, out of the `untaken` of one request. */
uint64_t costs_cpu_share(const struct costs *costs, sum_set set, uint64_t untaken);

/* The bytes that the GPU should take, behind the `in_flight` that it has; 0 if none would pay. */
uint64_t costs_gpu_share(const struct costs *costs, struct backlog backlog, uint64_t in_flight);
