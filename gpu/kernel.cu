/*
 * The CUDA kernel: a block on each multiprocessor, and a warp for each part of a task. It is in the
 * common part of C and C++, so that the tests can run this very source on the host.
 */

#define WORD uint32_t
#define NAME(name) name##_32
#include "gpu/block.h"
#undef WORD
#undef NAME

#define WORD uint64_t
#define NAME(name) name##_64
#include "gpu/block.h"

/*
 * CRC-32 and CRC-32C in one scan. What is equal mod the product of their polynomials is equal mod
 * each, so the rows are reduced as by a 64-bit CRC, and the one that remains is concluded twice.
 */
THREAD void sum_block_pair(const struct launch *launch, uint64_t *shared)
{
    const struct warp_crc *product = (const struct warp_crc *)launch->crcs + PAIR_ID;
    uint32_t copies = copies_64(launch->shared_bytes);

    fill_tables_64(product, shared, copies, threadIdx.x);
    __syncthreads();
    for_each_turn(turn, launch) {
        struct part part;
        uint64_t wide[CHUNK_BYTES / 8];
        uint32_t states[CHUNK_BYTES / 4];

        if (!find_part(launch, turn, &part))
            continue;
        scan_64(product, shared, copies, part.bytes, threadIdx.x % WARP_THREADS, UINT32_MAX, wide);
        memcpy(states, wide, CHUNK_BYTES);
        for (uint32_t id = 0; PAIR_SET >> id; id++)
            conclude_32(launch, id, &part, states);
    }
    __syncthreads();
}

KERNEL sum_tasks(struct launch launch)
{
    extern __shared__ uint64_t shared[];
    uint32_t singles = launch.set;

    if ((singles & PAIR_SET) == PAIR_SET) {
        sum_block_pair(&launch, shared);
        singles &= ~PAIR_SET;
    }
    for (uint32_t id = 0; singles >> id; id++) {
        if (!(singles >> id & 1))
            continue;
        if (((const struct warp_crc *)launch.crcs)[id].bytes == 4)
            sum_block_32(&launch, id, (uint32_t *)shared);
        else
            sum_block_64(&launch, id, shared);
    }
}
