/*
 * The folding kernel, as a template for little-endian CPUs with a carry-less multiplier.
 *
 * A block of 16 bytes can be dropped from a message if a block that equals it times x^(8n), mod P,
 * is added n bytes further on. That is a *fold*: two multiplications, one for each half. Several
 * vectors of blocks are folded down the message side by side, to hide the multiplier's latency,
 * and then onto each other. The block that remains has the CRC of the whole.
 *
 * The including file defines
 *   TARGET                the attribute that enables its instructions
 *   block, vector         vectors of uint64_t: 16 bytes, and a whole number of blocks
 *   multiply_low, _high   the products of the low, and of the high, halves of two blocks
 *   multiply_halves       the sum of those two, in each block of two vectors
 * and gets fold_update(), fold_update_pair() and fold_shift().
 */
#include <string.h>

#include "crc/kernel.h"

#define INLINE static inline __attribute__((always_inline)) TARGET
#ifdef __clang__
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 128")
#endif

#define ABREAST 8 /* vectors in flight */
#define ROW_BYTES (ABREAST * sizeof(vector))
#define CACHE_LINE 64
#define VECTOR_BLOCKS (sizeof(vector) / 16)

/* How far ahead, as the hardware stops at the end of each page. The fastest loop looks furthest. */
#define ROW_PREFETCH (sizeof(vector) == 64 ? 8 * KIB : 2 * KIB)

_Static_assert(ROW_BYTES <= CRC_MAX_FOLD, "the factors must reach across a row");

INLINE block load_block(const void *data)
{
    block value;

    memcpy(&value, data, sizeof(value));
    return value;
}

INLINE vector load_vector(const void *data)
{
    vector value;

    memcpy(&value, data, sizeof(value));
    return value;
}

INLINE block fold_block(const struct crc *crc, block value, size_t distance)
{
    block factors = load_block(crc->fold[distance / 16]);

    return multiply_low(value, factors) ^ multiply_high(value, factors);
}

INLINE vector fold_factors(const struct crc *crc, size_t distance)
{
    vector factors = {0};

    UNROLLED
    for (size_t i = 0; i < 2 * VECTOR_BLOCKS; i++)
        factors[i] = crc->fold[distance / 16][i % 2];
    return factors;
}

INLINE vector fold_vector(const struct crc *crc, vector value, size_t distance)
{
    return multiply_halves(value, fold_factors(crc, distance));
}

/* Folds `count` neighbouring vectors onto the last. */
INLINE vector merge_vectors(const struct crc *crc, const vector *values, size_t count)
{
    vector sum = values[count - 1];

    UNROLLED
    for (size_t i = 1; i < count; i++)
        sum ^= fold_vector(crc, values[count - 1 - i], i * sizeof(vector));
    return sum;
}

/* Folds a vector's blocks onto its last. */
INLINE block merge_blocks(const struct crc *crc, vector value)
{
    block sum = {value[2 * VECTOR_BLOCKS - 2], value[2 * VECTOR_BLOCKS - 1]};

    UNROLLED
    for (size_t i = 0; i + 1 < VECTOR_BLOCKS; i++)
        sum ^= fold_block(crc, (block){value[2 * i], value[2 * i + 1]},
                          (VECTOR_BLOCKS - 1 - i) * sizeof(block));
    return sum;
}

/* Barrett's reduction mod P. The multiplier gets P / x, so P's constant term is added apart. */
INLINE uint64_t reduce(const struct crc *crc, block value)
{
    block quotient = multiply_low(value, (block){crc->reciprocal});
    block product = multiply_low(quotient, (block){crc->polynomial << 1});

    return (value ^ product)[1] ^ (quotient[0] & -(crc->polynomial >> 63));
}

/* The state after a message that is this one block. */
INLINE uint64_t block_state(const struct crc *crc, block value)
{
    return reduce(crc, multiply_low(value, (block){crc->fold[1][1]}) ^ (block){value[1]});
}

static TARGET uint64_t fold_shift(const struct crc *crc, uint64_t state, uint64_t count)
{
    for (; count; count &= count - 1) {
        block factor = {crc->power[__builtin_ctzll(count)]};
        state = reduce(crc, multiply_low((block){state}, factor));
    }
    return state;
}

/* Folds a whole number of vectors, at least one, onto the last. */
INLINE vector fold_vectors(const struct crc *crc, uint64_t state, const uint8_t *data, size_t size)
{
    vector start = {state}, sum = start ^ load_vector(data);
    size_t done = sizeof(vector);

    if (size >= ROW_BYTES) {
        vector row[ABREAST] = {sum};

        UNROLLED
        for (size_t i = 1; i < ABREAST; i++)
            row[i] = load_vector(data + i * sizeof(vector));
        for (done = ROW_BYTES; size - done >= ROW_BYTES; done += ROW_BYTES) {
            UNROLLED
            for (size_t i = 0; i < ROW_BYTES; i += CACHE_LINE)
                __builtin_prefetch(data + done + ROW_PREFETCH + i);
            UNROLLED
            for (size_t i = 0; i < ABREAST; i++)
                row[i] = fold_vector(crc, row[i], ROW_BYTES) ^
                         load_vector(data + done + i * sizeof(vector));
        }
        sum = merge_vectors(crc, row, ABREAST);
    }
    for (; done < size; done += sizeof(vector))
        sum = fold_vector(crc, sum, sizeof(vector)) ^ load_vector(data + done);
    return sum;
}

/* Over a long message, loads that straddle cache lines cost more than a head that aligns them. */
INLINE size_t head_size(const uint8_t *data, size_t size)
{
    return size >= 8 * KIB ? -(uintptr_t)data % sizeof(vector) : 0;
}

static TARGET uint64_t fold_update(const struct crc *crc, uint64_t state, const uint8_t *data,
                                   size_t size)
{
    size_t head = head_size(data, size);
    size_t body = ROUND_DOWN(size - head, sizeof(vector));
    size_t tail = size - head - body;

    if (head)
        state = crc_update_by_table(crc, state, data, head);
    if (body)
        state = block_state(crc, merge_blocks(crc, fold_vectors(crc, state, data + head, body)));
    return tail ? crc_update_by_table(crc, state, data + head + body, tail) : state;
}

/*
 * What is equal mod the product of two polynomials is equal mod each. So CRC-32 and CRC-32C share
 * every fold, and only the last block is reduced twice. A state enters as the first four bytes of
 * the message do, so one can; where the other differs from it, the difference is carried past.
 */
INLINE void fold_both(uint64_t *states, const uint8_t *data, size_t size)
{
    const struct crc *crc32 = &crcs[SUM_CRC32], *crc32c = &crcs[SUM_CRC32C];
    uint64_t difference = states[SUM_CRC32] ^ states[SUM_CRC32C];
    block last = merge_blocks(&crc_pair, fold_vectors(&crc_pair, states[SUM_CRC32], data, size));

    states[SUM_CRC32] = block_state(crc32, last);
    states[SUM_CRC32C] = block_state(crc32c, last);
    if (difference)
        states[SUM_CRC32C] ^= fold_shift(crc32c, difference, size);
}

static TARGET void fold_update_pair(uint64_t *states, const uint8_t *data, size_t size)
{
    size_t head = head_size(data, size);
    size_t body = ROUND_DOWN(size - head, sizeof(vector));
    size_t tail = size - head - body;

    if (head)
        crc_update_pair_by_table(states, data, head);
    if (body)
        fold_both(states, data + head, body);
    if (tail)
        crc_update_pair_by_table(states, data + head + body, tail);
}
