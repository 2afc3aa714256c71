/*
 * A block's share of one CRC over all the tasks: warp.h, and the two steps in which threads meet.
 * A template like warp.h. The host can run it too, given CUDA's built-in names.
 */
#include "gpu/warp.h"

THREAD void NAME(sum_block)(const struct launch *launch, uint32_t id, WORD *shared)
{
    const struct warp_crc *crc = (const struct warp_crc *)launch->crcs + id;
    uint64_t *results = (uint64_t *)launch->results + (uint64_t)id * launch->count;
    uint32_t copies = NAME(copies)(launch->shared_bytes);
    uint32_t warp = threadIdx.x / WARP_THREADS, rank = threadIdx.x % WARP_THREADS;

    NAME(fill_tables)(crc, shared, copies, threadIdx.x);
    __syncthreads();

    /* Neighbouring tasks go to different blocks, so that a few still spread over the chip. */
    for (uint32_t t = warp * gridDim.x + blockIdx.x; t < launch->count;
         t += BLOCK_THREADS / WARP_THREADS * gridDim.x) {
        struct task task = ((const struct task *)launch->tasks)[t];
        WORD sum = NAME(term)(crc, shared, copies, task, rank);

        for (int distance = WARP_THREADS / 2; distance; distance /= 2)
            sum ^= __shfl_xor_sync(0xffffffff, sum, distance);
        if (rank == 0)
            results[t] = NAME(finish)(crc, task, sum);
    }
    __syncthreads(); /* the next CRC overwrites the tables */
}
