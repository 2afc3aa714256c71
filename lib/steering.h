/*
 * Inside lib/: which way to sum the next stripe of a file.
 *
 * No way is always the fastest. Mapping beats reading where the page cache holds the file in large
 * pieces, and loses where it holds pages. The GPU spares a reader the sums, but its buffers fall
 * out of the core's cache. So each way is timed, the fastest is used, and each of the others is
 * tried again as often as costs a hundredth of the time. The caller does the locking.
 */
#pragma once

#include "common/util.h"

enum way {
    WAY_MAP,
    WAY_READ,
    WAY_GPU,
    WAY_COUNT,
};

#define WAY_BIT(way) (1U << (way))

/* Starts as all zeros. */
struct steering {
    double byte_ns[WAY_COUNT];   /* on one thread; 0 until it has been tried */
    double credit_ns[WAY_COUNT]; /* what its next trial may lose */
};

/* The size of a stripe. The GPU's is longer, since its reader waits for it at the end of each. */
static inline uint64_t way_stripe(enum way way)
{
    return way == WAY_GPU ? 32 * MIB : 8 * MIB;
}

/* One of `open`, a set of WAY_BIT() that holds WAY_READ. */
enum way steering_choose(struct steering *steering, unsigned open);

/* One thread took `ns` over these bytes. */
void steering_observe(struct steering *steering, enum way way, uint64_t bytes, int64_t ns);
