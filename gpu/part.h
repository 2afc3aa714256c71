/*
 * Which warp sums what. Each task has `parts` turns, and the warps take the turns in rotation. A
 * short task is summed whole in its first. A long one is cut from its end, so that few
 * multiplications move each part's CRC past the bytes after it; the results are then XORed.
 */
#pragma once

#include <stdbool.h>

#include "gpu/launch.h"

#ifdef __CUDACC__
#define KERNEL extern "C" __global__ void __launch_bounds__(BLOCK_THREADS)
#define THREAD static __device__ __forceinline__
#define UNROLLED _Pragma("unroll")
#else
#define KERNEL static void
#define THREAD static inline
#define UNROLLED
#endif

/* Neighbouring turns go to different blocks, so that a few still spread over the chip. */
#define for_each_turn(turn, launch)                                           \
    for (uint32_t turn = threadIdx.x / WARP_THREADS * gridDim.x + blockIdx.x; \
         (turn) < (launch)->count * (launch)->parts;                          \
         (turn) += BLOCK_THREADS / WARP_THREADS * gridDim.x)

struct part {
    struct task bytes;
    uint32_t task;
    uint64_t after; /* the task's bytes that follow */
};

/* False if the turn has nothing to sum. */
THREAD bool find_part(const struct launch *launch, uint32_t turn, struct part *part)
{
    uint32_t number = turn % launch->parts;

    part->task = turn / launch->parts;
    part->bytes = ((const struct task *)launch->tasks)[part->task];
    part->after = 0;
    if (launch->parts == 1 || part->bytes.size <= PART_UNIT)
        return number == 0;

    uint64_t size = ((part->bytes.size - 1) / PART_UNIT / launch->parts + 1) * PART_UNIT;
    part->after = number * size;
    if (part->after >= part->bytes.size)
        return false;

    uint64_t end = part->bytes.size - part->after;
    part->bytes.size = end < size ? end : size;
    part->bytes.address += end - part->bytes.size;
    return true;
}

/* Makes the CRC `id` of a part, already moved past the bytes after it, count for its task. */
THREAD void store_result(const struct launch *launch, const struct part *part, uint32_t id,
                         uint64_t crc)
{
    unsigned long long *result = (unsigned long long *)launch->results +
                                 (uint64_t)part->task * __popc(launch->columns) +
                                 __popc(launch->columns & ((1U << id) - 1));

    if (launch->parts == 1)
        *result = crc;
    else
        atomicXor(result, crc);
}
