/*
 * The table of algorithms, and the constants that the kernels derive from it.
 *
 * A message is a polynomial M over GF(2), and its CRC of width w is M * x^w mod P, with the
 * register inverted before and after. A *state* is that register between the two inversions.
 * Ours are all reflected: the lowest bit of a word holds its highest power of x.
 *
 * Every CRC here is treated as a 64-bit one. A 32-bit state in the low half of a word stands for
 * itself times x^32, which is the state of the CRC whose polynomial is P * x^32. So one piece of
 * code serves each width, and "mod P" below means that polynomial of degree 64.
 *
 * The carry-less product of two reflected words, read as a reflected 128-bit number, is their
 * product times x. A *factor* allows for that: the factor of n bytes is x^(8n - 1) mod P.
 */
#pragma once

#include "crc/sum.h"

#define CRC_COUNT SUM_XXH3 /* the CRCs come first */
#define CRC_MAX_FOLD 1536  /* bytes */

/* Ahead of the constructors of a program that links the static library, which may want sums. */
#define BEFORE_ANY_SUM __attribute__((constructor(101)))

struct algorithm {
    unsigned bytes;
    uint64_t polynomial; /* reflected, without its highest term; 0 if the sum is no CRC */
};

extern const struct algorithm algorithms[SUM_COUNT];

struct crc {
    uint64_t polynomial;
    uint64_t ones;                           /* the inversion */
    uint64_t reciprocal;                     /* x^127 / P, for Barrett's reduction */
    uint64_t fold[CRC_MAX_FOLD / 16 + 1][2]; /* [n]: the factors of 16n + 8 and of 16n bytes */
    uint64_t power[64];                      /* [k]: the factor of 2^k bytes */
    uint64_t table[8][256];                  /* [k][b]: the state after byte b and k zeros */
};

/* By sum_id. Filled before main() and constant from then on. */
extern struct crc crcs[CRC_COUNT];

/* No CRC of its own: its polynomial is the product of those of CRC-32 and CRC-32C. */
extern struct crc crc_pair;

/* Advances a state over `data` by table, eight bytes a step. */
uint64_t crc_update_by_table(const struct crc *crc, uint64_t state, const uint8_t *data,
                             size_t size);

/* The same for the states of CRC-32 and CRC-32C, by sum_id. */
void crc_update_pair_by_table(uint64_t *states, const uint8_t *data, size_t size);

/* Multiplies a state by x^(8 * count) with no special instruction. */
uint64_t crc_shift_by_bits(const struct crc *crc, uint64_t state, uint64_t count);
