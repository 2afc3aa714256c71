/*
 * The threads run one after another, which takes two tricks. Each block first runs with no tasks,
 * so that its tables are full when the barrier is passed. And a warp runs from its last thread to
 * its first, since all that thread 0 gathers by shuffles comes from higher ones.
 */
#include "tests/unit/support/fake_grid.h"

#include <stdlib.h>
#include <string.h>

#define MAX_SHUFFLES 65536
#define POISON 0xdeadbeefdeadbeef

static struct {
    uint32_t x;
} threadIdx, blockIdx, gridDim;

static uint64_t offered[MAX_SHUFFLES][WARP_THREADS];
static size_t shuffles; /* by this thread */

static uint64_t shuffle_xor(uint32_t members, uint64_t value, int distance)
{
    uint32_t rank = threadIdx.x % WARP_THREADS, partner = rank ^ (uint32_t)distance;

    if (members != UINT32_MAX || shuffles == MAX_SHUFFLES)
        abort();
    uint64_t *values = offered[shuffles++];
    values[rank] = value;
    return partner > rank ? values[partner] : POISON;
}

static void xor_into(unsigned long long *word, unsigned long long value)
{
    *word ^= value;
}

// NOLINTBEGIN(bugprone-reserved-identifier, bugprone-suspicious-include): these names are CUDA's
#define __shared__
#define __syncthreads()
#define __shfl_xor_sync shuffle_xor
#define __popc __builtin_popcount
#define atomicXor xor_into
#include "gpu/kernel.cu"
// NOLINTEND(bugprone-reserved-identifier, bugprone-suspicious-include)

/* The launch's part is at the start, and the rest must stay as it is. */
uint64_t shared[MAX_SHARED_BYTES / 8 + 1];

static void run_block(struct launch launch)
{
    for (threadIdx.x = BLOCK_THREADS; threadIdx.x-- > 0;) {
        shuffles = 0;
        sum_tasks(launch);
    }
}

void fake_grid_run(struct launch launch, unsigned blocks)
{
    gridDim.x = blocks;
    for (uint32_t rest = launch.set; rest; rest &= ~launch.set) {
        struct launch idle = launch;

        idle.count = 0;
        idle.set = launch.set = (rest & PAIR_SET) == PAIR_SET ? PAIR_SET : rest & -rest;
        memset(shared, 0, sizeof(shared));
        run_block(idle);
        for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++)
            run_block(launch);
        if (shared[launch.shared_bytes / 8] != 0)
            abort();
    }
}
