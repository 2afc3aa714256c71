#include "crc/algorithm.h"

#include <endian.h>
#include <string.h>

#define X_TO_THE(n) (1ULL << (63 - (n)))

const struct algorithm algorithms[SUM_COUNT] = {
    [SUM_CRC32] = {4, 0xedb88320},
    [SUM_CRC32C] = {4, 0x82f63b78},
    [SUM_CRC64NVME] = {8, 0x9a6c9329ac4bc9b5},
    [SUM_XXH3] = {8},
};

struct crc crcs[CRC_COUNT], crc_pair;

static uint64_t times_x(const struct crc *crc, uint64_t value)
{
    return value >> 1 ^ (crc->polynomial & -(value & 1));
}

static uint64_t times_x8(const struct crc *crc, uint64_t value)
{
    return value >> 8 ^ crc->table[0][value & 0xff];
}

static inline uint64_t times_x64(const struct crc *crc, uint64_t value)
{
    uint64_t product = 0;

#pragma GCC unroll 8
    for (int i = 0; i < 8; i++)
        product ^= crc->table[7 - i][value >> 8 * i & 0xff];
    return product;
}

static uint64_t apply_factor(const struct crc *crc, uint64_t value, uint64_t factor)
{
    uint64_t product = 0;

    for (int i = 0; i < 64; i++)
        product = times_x(crc, product ^ (value & -(factor >> i & 1)));
    return product;
}

uint64_t crc_update_by_table(const struct crc *crc, uint64_t state, const uint8_t *data,
                             size_t size)
{
    for (uint64_t word; size >= 8; data += 8, size -= 8) {
        memcpy(&word, data, 8);
        state = times_x64(crc, state ^ le64toh(word));
    }
    for (size_t i = 0; i < size; i++)
        state = times_x8(crc, state ^ data[i]);
    return state;
}

void crc_update_pair_by_table(uint64_t *states, const uint8_t *data, size_t size)
{
    for (enum sum_id id = SUM_CRC32; id <= SUM_CRC32C; id++)
        states[id] = crc_update_by_table(&crcs[id], states[id], data, size);
}

uint64_t crc_shift_by_bits(const struct crc *crc, uint64_t state, uint64_t count)
{
    for (; count; count &= count - 1)
        state = apply_factor(crc, state, crc->power[__builtin_ctzll(count)]);
    return state;
}

static void derive_tables(struct crc *crc)
{
    for (unsigned byte = 0; byte < 256; byte++) {
        crc->table[0][byte] = byte;
        for (int bit = 0; bit < 8; bit++)
            crc->table[0][byte] = times_x(crc, crc->table[0][byte]);
    }
    for (int k = 1; k < 8; k++)
        for (unsigned byte = 0; byte < 256; byte++)
            crc->table[k][byte] = times_x8(crc, crc->table[k - 1][byte]);
}

static void derive_factors(struct crc *crc)
{
    crc->power[0] = X_TO_THE(7);
    for (size_t k = 1; k < ARRAY_SIZE(crc->power); k++)
        crc->power[k] = apply_factor(crc, crc->power[k - 1], crc->power[k - 1]);

    crc->fold[0][0] = X_TO_THE(63);
    for (size_t n = 1; n < ARRAY_SIZE(crc->fold); n++) {
        crc->fold[n][1] = times_x64(crc, crc->fold[n - 1][0]);
        crc->fold[n][0] = times_x64(crc, crc->fold[n][1]);
    }

    /* Long division: each step that overflows the remainder is a term of the quotient. */
    uint64_t remainder = X_TO_THE(63);
    for (int i = 0; i < 64; i++) {
        crc->reciprocal |= (remainder & 1) << i;
        remainder = times_x(crc, remainder);
    }
}

/* Of two polynomials of degree 32. None of the three has its highest term written. */
static uint64_t polynomial_product(uint64_t a, uint64_t b)
{
    uint64_t product = a ^ b; /* each times the other's x^32 */

    for (int i = 0; i < 32; i++)
        product ^= b << (i + 1) & -(a >> i & 1);
    return product;
}

BEFORE_ANY_SUM static void derive_constants(void)
{
    for_each_sum(id, SUMS_CRC) {
        crcs[id].polynomial = algorithms[id].polynomial;
        crcs[id].ones = UINT64_MAX >> (64 - 8 * algorithms[id].bytes);
        derive_tables(&crcs[id]);
        derive_factors(&crcs[id]);
    }
    crc_pair.polynomial =
        polynomial_product(crcs[SUM_CRC32].polynomial, crcs[SUM_CRC32C].polynomial);
    derive_tables(&crc_pair);
    derive_factors(&crc_pair);
}
