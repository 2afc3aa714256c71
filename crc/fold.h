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
 *   CRC32C_WORD           optionally, the instruction that advances CRC-32C by eight bytes
 * and gets fold_update(), fold_shift() and, with CRC32C_WORD, fold_update_pair().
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
#define VECTOR_BLOCKS (sizeof(vector) / 16)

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

#ifdef CRC32C_WORD

/*
 * CRC-32C has an instruction of its own, which runs beside the multiplier. Each use waits for the
 * last, so the message is read as several streams at once, whose states are combined at the end.
 */
#define STREAMS 4
#define STEP_VECTORS (ABREAST / STREAMS)
#define STEP_BYTES (STEP_VECTORS * sizeof(vector))
#define PAIR_FROM KIB /* below this, combining costs more than the streams save */

INLINE uint64_t crc32c_step(uint64_t state, const uint8_t *data)
{
    UNROLLED
    for (size_t i = 0; i < STEP_BYTES; i += 8) {
        uint64_t word;

        memcpy(&word, data + i, 8);
        state = CRC32C_WORD(state, word);
    }
    return state;
}

INLINE void update_streams(uint64_t *states, const uint8_t *data, size_t length)
{
    const struct crc *crc32 = &crcs[SUM_CRC32];
    vector folded[STREAMS][STEP_VECTORS];
    uint64_t stepped[STREAMS] = {states[SUM_CRC32C]};

    UNROLLED
    for (size_t s = 0; s < STREAMS; s++) {
        UNROLLED
        for (size_t i = 0; i < STEP_VECTORS; i++)
            folded[s][i] = load_vector(data + s * length + i * sizeof(vector));
        stepped[s] = crc32c_step(stepped[s], data + s * length);
    }
    folded[0][0] ^= (vector){states[SUM_CRC32]};

    for (size_t done = STEP_BYTES; done < length; done += STEP_BYTES) {
        UNROLLED
        for (size_t s = 0; s < STREAMS; s++) {
            const uint8_t *step = data + s * length + done;

            UNROLLED
            for (size_t i = 0; i < STEP_VECTORS; i++)
                folded[s][i] = fold_vector(crc32, folded[s][i], STEP_BYTES) ^
                               load_vector(step + i * sizeof(vector));
            stepped[s] = crc32c_step(stepped[s], step);
        }
    }

    states[SUM_CRC32] = states[SUM_CRC32C] = 0;
    UNROLLED
    for (size_t s = 0; s < STREAMS; s++) {
        block last = merge_blocks(crc32, merge_vectors(crc32, folded[s], STEP_VECTORS));
        size_t shift = s ? length : 0;

        states[SUM_CRC32] = fold_shift(crc32, states[SUM_CRC32], shift) ^ block_state(crc32, last);
        states[SUM_CRC32C] = fold_shift(&crcs[SUM_CRC32C], states[SUM_CRC32C], shift) ^ stepped[s];
    }
}

static TARGET void fold_update_pair(uint64_t *states, const uint8_t *data, size_t size)
{
    size_t done = size >= PAIR_FROM ? ROUND_DOWN(size, STREAMS * STEP_BYTES) : 0;

    if (done)
        update_streams(states, data, done / STREAMS);
    for (enum sum_id id = SUM_CRC32; done < size && id <= SUM_CRC32C; id++)
        states[id] = fold_update(&crcs[id], states[id], data + done, size - done);
}

#endif
