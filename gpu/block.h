/*
 * A block's share of one CRC over all the tasks: warp.h, and the two steps in which threads meet.
 * A template like warp.h. The host can run it too, given CUDA's built-in names.
 */
#include "gpu/warp.h"

/* From each thread's states to the result. The whole warp calls it. */
THREAD void NAME(conclude)(const struct launch *launch, uint32_t id, const struct part *part,
                           const WORD *states)
{
    const struct warp_crc *crc = (const struct warp_crc *)launch->crcs + id;
    uint32_t rank = threadIdx.x % WARP_THREADS;
    WORD sum = NAME(term)(crc, part->bytes, rank, states);

    for (int distance = WARP_THREADS / 2; distance; distance /= 2)
        sum ^= __shfl_xor_sync(0xffffffff, sum, distance);
    if (rank == 0)
        store_result(launch, part, id,
                     NAME(shift)(crc, NAME(finish)(crc, part->bytes, sum), part->after));
}

THREAD void NAME(sum_block)(const struct launch *launch, uint32_t id, WORD *shared)
{
    const struct warp_crc *crc = (const struct warp_crc *)launch->crcs + id;
    uint32_t copies = NAME(copies)(launch->shared_bytes);

    NAME(fill_tables)(crc, shared, copies, threadIdx.x);
    __syncthreads();
    for_each_turn(turn, launch) {
        struct part part;
        WORD states[WORDS];

        if (!find_part(launch, turn, &part))
            continue;
        NAME(scan)(crc, shared, copies, part.bytes, threadIdx.x % WARP_THREADS, ~(WORD)0, states);
        NAME(conclude)(launch, id, &part, states);
    }
    __syncthreads(); /* the next CRC overwrites the tables */
}
