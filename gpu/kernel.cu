/*
 * The CUDA kernel: a block on each multiprocessor, and a warp for each task. It is written in the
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

KERNEL sum_tasks(struct launch launch)
{
    extern __shared__ uint64_t shared[];

    for (uint32_t id = 0; launch.set >> id; id++) {
        if (!(launch.set >> id & 1))
            continue;
        if (((const struct warp_crc *)launch.crcs)[id].bytes == 4)
            sum_block_32(&launch, id, (uint32_t *)shared);
        else
            sum_block_64(&launch, id, shared);
    }
}
