/* Seeded random numbers: every run of a test sees the same ones. */
#pragma once

#include <string.h>

#include "common/util.h"

/* Any seed will do. */
static inline uint64_t random_next(uint64_t *seed)
{
    uint64_t value = *seed += 0x9e3779b97f4a7c15;

    value = (value ^ value >> 32) * 0xd6e8feb86659fd93;
    value = (value ^ value >> 32) * 0xd6e8feb86659fd93;
    return value ^ value >> 32;
}

static inline uint64_t random_below(uint64_t *seed, uint64_t limit)
{
    return random_next(seed) % limit;
}

/* Below 2^bits, and as often of each magnitude as of any other. */
static inline uint64_t random_size(uint64_t *seed, unsigned bits)
{
    uint64_t limit = 1ULL << random_below(seed, bits + 1);

    return random_below(seed, limit);
}

static inline void *random_fill(uint64_t *seed, void *buffer, size_t size)
{
    for (size_t done = 0; done < size; done += 8) {
        uint64_t word = random_next(seed);
        memcpy((char *)buffer + done, &word, MIN(size - done, 8));
    }
    return buffer;
}
