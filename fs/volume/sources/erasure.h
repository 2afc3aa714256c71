/*
 * The arithmetic of parity: Reed-Solomon codes over the blocks of one stripe. It knows no files.
 *
 * The blocks that have data are written out in rows, and each column is a *codeword* with parity
 * blocks of its own. A codeword can lose as many blocks as it has of those. So with ten blocks in
 * rows of four, and one row of parity,
 *
 *      0  1  2  3
 *      4  5  6  7
 *      8  9
 *      P  P  P  P
 *
 * any one block can be had again, and so can any four in a row, which is how disks lose them.
 *
 * What is stored is the rows of parity, and then for each codeword the CRC-32C of each of its
 * blocks, little-endian, data first. Those tell which blocks are lost. A rotten sector among them
 * costs only a few codewords their parity.
 */
#pragma once

#include "common/ranges.h"

#define PARITY_BLOCK (4 * KIB)
#define CODEWORD_BLOCKS 128
#define STRIPE_SIZE (CODEWORD_BLOCKS * CODEWORD_BLOCKS * PARITY_BLOCK)

struct layout {
    uint64_t size;               /* of the stripe, in bytes */
    const struct ranges *blocks; /* those that have data */
    unsigned count;              /* of those */
    unsigned width, rows, parity_rows;
    size_t parity_length; /* of a parity block: short if the only block is */
    size_t stored_size;
};

/* There must be a block, and `blocks` must outlive the layout. */
struct layout layout_of(uint64_t size, const struct ranges *blocks, unsigned percent);

/* Offsets are from the start of the stripe. */

/* ---- Making parity ---- */

struct encoder;

/* `layout` must outlive it. */
struct encoder *encoder_open(const struct layout *layout);
void encoder_close(struct encoder *encoder);

/* Takes whole blocks, each once, in any order and from any thread. True if that was the last. */
bool encoder_add(struct encoder *encoder, uint64_t offset, const uint8_t *data, size_t length);

/* What is to be stored. It stays the encoder's. */
const void *encoder_result(const struct encoder *encoder);

/* ---- Using it ---- */

/* As pread_full(). What it gives may be wrong. */
struct source {
    ssize_t (*read)(void *context, uint64_t offset, size_t length, void *buffer);
    void *context;
};

struct decoder {
    const struct layout *layout;
    struct source stored, data;

    /* Asked for the blocks that a codeword has lost, if those are too many for its parity. */
    const struct source *copies;
    size_t copy_count;
    uint64_t copy_offset; /* of the stripe in them */

    uint64_t copies_used; /* a bit for each that has given a block; the 64th for any later one */
};

/*
 * Leaves at `data` the block that the parity was made from, if `data` is not that already. -EDAMAGE
 * if it cannot be had. One that had no data then is left as it is.
 */
int decode_block(struct decoder *decoder, uint64_t block, uint8_t *data);
