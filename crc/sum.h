/*
 * The sums and their arithmetic. Every value here is the finished, standard one, as zlib or
 * xxhsum would print it. All functions are safe from any thread and need no setup.
 */
#pragma once

#include "common/text.h"

/* Catalogs store these numbers: add to the end. */
enum sum_id {
    SUM_CRC32,
    SUM_CRC32C,
    SUM_CRC64NVME,
    SUM_XXH3, /* not a CRC: it has no arithmetic, and runs on the CPU only */
    SUM_COUNT,
};

typedef unsigned sum_set;

#define SUM_BIT(id) (1U << (id))
#define SUMS_ALL (SUM_BIT(SUM_COUNT) - 1)
#define SUMS_PAIR (SUM_BIT(SUM_CRC32) | SUM_BIT(SUM_CRC32C)) /* these share their arithmetic */
#define SUMS_CRC (SUMS_ALL & ~SUM_BIT(SUM_XXH3))

// NOLINTBEGIN(bugprone-macro-parentheses): `id` is declared
#define for_each_sum(id, set)                      \
    for (enum sum_id id = 0; id < SUM_COUNT; id++) \
        if ((set)&SUM_BIT(id))
// NOLINTEND(bugprone-macro-parentheses)

/* Values by sum_id. Those outside the set that was asked for are 0. */
struct sums {
    uint64_t value[SUM_COUNT];
};

unsigned sum_bytes(enum sum_id id); /* 4 or 8 */

/* Sums `data` in one pass on the calling thread, with the best kernel that the CPU has. */
struct sums sums_compute(sum_set set, const void *data, size_t size);

static inline uint32_t crc32c_of(const void *data, size_t size)
{
    return (uint32_t)sums_compute(SUM_BIT(SUM_CRC32C), data, size).value[SUM_CRC32C];
}

/* The name of that kernel. */
const char *crc_kernel_name(void);

/* The CRC of A followed by `data`, from that of A. */
uint64_t crc_update(enum sum_id id, uint64_t crc_a, const void *data, size_t size);

/* The CRC of A followed by B, from the CRC of each. */
uint64_t crc_combine(enum sum_id id, uint64_t crc_a, uint64_t crc_b, uint64_t size_b);

/* The CRC of A followed by `count` zero bytes. The CRC of nothing is 0. */
uint64_t crc_extend_zeros(enum sum_id id, uint64_t crc_a, uint64_t count);

/*
 * Multiplies by x^(8 * count). When a piece of a message changes and keeps its length, the
 * message's CRC changes by crc_shift(old piece's CRC ^ new piece's CRC, bytes after the piece).
 */
uint64_t crc_shift(enum sum_id id, uint64_t difference, uint64_t count);
