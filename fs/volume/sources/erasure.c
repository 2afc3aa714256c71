#include "fs/volume/sources/erasure.h"

#include <assert.h>
#include <endian.h>
#include <isa-l/erasure_code.h>
#include <stdatomic.h>
#include <string.h>

#include "common/errors.h"
#include "common/thread.h"
#include "crc/sum.h"

#define MAX_PARITY_ROWS (CODEWORD_BLOCKS / 2)
#define MAX_ROWS (CODEWORD_BLOCKS + MAX_PARITY_ROWS)
#define TABLE_SIZE 32 /* that ISA-L makes of each coefficient */
#define NO_RANK UINT32_MAX

/* Columns that share a lock. Two threads with different rows follow each other through them. */
#define BAND 16

static size_t block_length(const struct layout *layout, uint64_t block)
{
    return MIN(PARITY_BLOCK, layout->size - block * PARITY_BLOCK);
}

static uint64_t row_offset(const struct layout *layout, unsigned row, unsigned column)
{
    return ((uint64_t)row * layout->width + column) * layout->parity_length;
}

static uint64_t crcs_offset(const struct layout *layout, unsigned column)
{
    return row_offset(layout, layout->parity_rows, 0) +
           sizeof(uint32_t) * column * (layout->rows + layout->parity_rows);
}

struct layout layout_of(uint64_t size, const struct ranges *blocks, unsigned percent)
{
    struct layout layout = {size, blocks};

    for (size_t i = 0; i < blocks->count; i++)
        layout.count += (unsigned)(blocks->items[i].end - blocks->items[i].start);
    assert(layout.count && size <= STRIPE_SIZE && percent && percent <= 50);
    layout.width = DIV_ROUND_UP(MAX(layout.count, 1), CODEWORD_BLOCKS);
    layout.rows = DIV_ROUND_UP(layout.count, layout.width);
    layout.parity_rows = DIV_ROUND_UP(layout.rows * percent, 100);
    layout.parity_length =
        layout.count == 1 ? block_length(&layout, blocks->items[0].start) : PARITY_BLOCK;
    layout.stored_size = crcs_offset(&layout, layout.width);
    return layout;
}

/* A block's *rank* is its place among those that have data. */
static unsigned rank_of(const struct layout *layout, uint64_t block)
{
    const struct range *run = layout->blocks->items, *last = ranges_next(layout->blocks, block);
    uint64_t rank = 0;

    if (!last || last->start > block)
        return NO_RANK;
    for (; run < last; run++)
        rank += run->end - run->start;
    return (unsigned)(rank + block - last->start);
}

static uint64_t block_at(const struct layout *layout, uint64_t rank)
{
    const struct range *run = layout->blocks->items;

    for (; rank >= run->end - run->start; run++)
        rank -= run->end - run->start;
    return run->start + rank;
}

static uint32_t block_crc(const void *data, size_t length)
{
    return htole32(crc32c_of(data, length));
}

/* Any square part of a Cauchy matrix can be inverted, so any parity blocks will do for any loss. */
struct code {
    uint8_t *matrix; /* the identity, and then the coefficients of each row of parity */
    uint8_t *tables;
};

static struct code code_of(const struct layout *layout)
{
    size_t rows = layout->rows, parity_rows = layout->parity_rows;
    struct code code = {xcalloc(rows + parity_rows, rows), xcalloc(parity_rows * rows, TABLE_SIZE)};

    gf_gen_cauchy1_matrix(code.matrix, (int)(rows + parity_rows), (int)rows);
    ec_init_tables((int)rows, (int)parity_rows, code.matrix + rows * rows, code.tables);
    return code;
}

static void code_free(struct code *code)
{
    free(code->matrix);
    free(code->tables);
}

/* Adds bytes of one row to parity that starts at `parity`, and has its rows `step` apart. */
static void code_add(const struct code *code, const struct layout *layout, unsigned row,
                     const uint8_t *data, size_t length, uint8_t *parity, size_t step)
{
    uint8_t *parity_rows[MAX_PARITY_ROWS];

    for (unsigned i = 0; i < layout->parity_rows; i++)
        parity_rows[i] = parity + i * step;
    ec_encode_data_update((int)length, (int)layout->rows, (int)layout->parity_rows, (int)row,
                          code->tables, (uint8_t *)data, parity_rows);
}

/* ---- Making parity ---- */

struct encoder {
    const struct layout *layout;
    struct code code;
    uint8_t *room, *stored;
    atomic_uint added;
    pthread_mutex_t bands[CODEWORD_BLOCKS / BAND];
};

struct encoder *encoder_open(const struct layout *layout)
{
    enum {
        CACHE_LINE = 64
    };
    struct encoder *encoder = xcalloc(1, sizeof(*encoder));

    *encoder =
        (struct encoder){layout, code_of(layout), xcalloc(layout->stored_size + CACHE_LINE, 1)};
    encoder->stored = encoder->room + -(uintptr_t)encoder->room % CACHE_LINE;
    for (size_t i = 0; i < ARRAY_SIZE(encoder->bands); i++)
        pthread_mutex_init(&encoder->bands[i], NULL);
    return encoder;
}

void encoder_close(struct encoder *encoder)
{
    code_free(&encoder->code);
    free(encoder->room);
    free(encoder);
}

static void put_crc(struct encoder *encoder, unsigned row, unsigned column, const uint8_t *data,
                    size_t length)
{
    uint32_t crc = block_crc(data, length);

    memcpy(encoder->stored + crcs_offset(encoder->layout, column) + row * sizeof(crc), &crc,
           sizeof(crc));
}

/*
 * Blocks that follow each other in the file, and so in their rows. It goes band by band, so that
 * each part of the parity is fetched from memory, or from another core, once for all of those rows.
 */
static void add_run(struct encoder *encoder, unsigned first, const uint8_t *data, size_t length)
{
    const struct layout *layout = encoder->layout;
    unsigned width = layout->width, end = first + (unsigned)DIV_ROUND_UP(length, PARITY_BLOCK);

    for (size_t at = 0, rank = first; at < length; at += PARITY_BLOCK, rank++)
        put_crc(encoder, rank / width, rank % width, data + at, MIN(PARITY_BLOCK, length - at));

    for (unsigned band = 0; band < width; band += BAND) {
        busy_mutex_lock(&encoder->bands[band / BAND]);
        for (unsigned row = first / width; row * width < end; row++) {
            unsigned from = MAX(first, row * width + band);
            unsigned to = MIN(end, row * width + MIN(band + BAND, width));
            size_t at = (from - first) * PARITY_BLOCK;
            if (from < to)
                code_add(&encoder->code, layout, row, data + at,
                         MIN((to - from) * PARITY_BLOCK, length - at),
                         encoder->stored + row_offset(layout, 0, from % width),
                         row_offset(layout, 1, 0));
        }
        pthread_mutex_unlock(&encoder->bands[band / BAND]);
    }
}

bool encoder_add(struct encoder *encoder, uint64_t offset, const uint8_t *data, size_t length)
{
    const struct layout *layout = encoder->layout;
    uint64_t end = offset + length;
    unsigned added = 0;

    assert(offset % PARITY_BLOCK == 0 && (end % PARITY_BLOCK == 0 || end == layout->size));
    for (const struct range *run = ranges_next(layout->blocks, offset / PARITY_BLOCK);
         run && run->start * PARITY_BLOCK < end; run = ranges_next(layout->blocks, run->end)) {
        uint64_t from = MAX(offset, run->start * PARITY_BLOCK);
        size_t size = MIN(end, run->end * PARITY_BLOCK) - from;
        add_run(encoder, rank_of(layout, from / PARITY_BLOCK), data + (from - offset), size);
        added += (unsigned)DIV_ROUND_UP(size, PARITY_BLOCK);
    }
    if (!added || atomic_fetch_add(&encoder->added, added) + added != layout->count)
        return false;

    for (unsigned row = 0; row < layout->parity_rows; row++)
        for (unsigned column = 0; column < layout->width; column++)
            put_crc(encoder, layout->rows + row, column,
                    encoder->stored + row_offset(layout, row, column), layout->parity_length);
    return true;
}

const void *encoder_result(const struct encoder *encoder)
{
    return encoder->stored;
}

/* ---- Using it ---- */

/*
 * Adding a block to the parity a second time takes it out. When all that are intact have been taken
 * out, what remains is the parity of the lost ones alone: an equation in them for each parity
 * block.
 */
struct codeword {
    struct decoder *decoder;
    const struct layout *layout;
    unsigned column;
    uint32_t crcs[MAX_ROWS];
    struct code code;

    unsigned lost[CODEWORD_BLOCKS], lost_count;     /* rows */
    unsigned intact[MAX_PARITY_ROWS], intact_count; /* rows of parity */
    uint8_t remainders[MAX_PARITY_ROWS][PARITY_BLOCK];
    uint8_t block[PARITY_BLOCK];
};

static bool fetch(const struct source *source, uint64_t offset, size_t length, uint8_t *buffer,
                  uint32_t crc)
{
    return source->read(source->context, offset, length, buffer) == (ssize_t)length &&
           block_crc(buffer, length) == crc;
}

static uint64_t block_in(const struct codeword *c, unsigned row)
{
    return block_at(c->layout, (uint64_t)row * c->layout->width + c->column);
}

/* Leaves it in c->block, if `source` has it. */
static bool take_out(struct codeword *c, unsigned row, const struct source *source, uint64_t base)
{
    uint64_t block = block_in(c, row);
    size_t length = block_length(c->layout, block);

    if (!fetch(source, base + block * PARITY_BLOCK, length, c->block, c->crcs[row]))
        return false;
    code_add(&c->code, c->layout, row, c->block, length, c->remainders[0], PARITY_BLOCK);
    return true;
}

static bool take_from_copies(struct codeword *c, unsigned row)
{
    struct decoder *decoder = c->decoder;

    for (size_t i = 0; i < decoder->copy_count; i++)
        if (take_out(c, row, &decoder->copies[i], decoder->copy_offset)) {
            decoder->copies_used |= (uint64_t)1 << MIN(i, 63);
            return true;
        }
    return false;
}

/* The wanted row is the first that is lost. */
static void gather(struct codeword *c, unsigned wanted)
{
    const struct layout *layout = c->layout;

    for (unsigned row = 0; row < layout->parity_rows; row++)
        if (fetch(&c->decoder->stored, row_offset(layout, row, c->column), layout->parity_length,
                  c->remainders[row], c->crcs[layout->rows + row]))
            c->intact[c->intact_count++] = row;

    c->lost[c->lost_count++] = wanted;
    for (unsigned row = 0; row * layout->width + c->column < layout->count; row++)
        if (row != wanted && !take_out(c, row, &c->decoder->data, 0))
            c->lost[c->lost_count++] = row;
}

/* Leaves the first block that is lost in c->block. */
static bool solve(struct codeword *c)
{
    unsigned n = c->lost_count, rows = c->layout->rows;
    uint8_t equations[MAX_PARITY_ROWS * MAX_PARITY_ROWS], inverse[sizeof(equations)];
    uint8_t tables[MAX_PARITY_ROWS * TABLE_SIZE], *remainders[MAX_PARITY_ROWS];

    for (unsigned i = 0; i < n; i++) {
        remainders[i] = c->remainders[c->intact[i]];
        for (unsigned j = 0; j < n; j++)
            equations[i * n + j] = c->code.matrix[(rows + c->intact[i]) * rows + c->lost[j]];
    }
    if (gf_invert_matrix(equations, inverse, (int)n) != 0)
        return false;
    ec_init_tables((int)n, 1, inverse, tables);
    ec_encode_data((int)c->layout->parity_length, (int)n, 1, tables, remainders,
                   (uint8_t *[]){c->block});
    return true;
}

static bool recover(struct codeword *c, unsigned row)
{
    gather(c, row);
    if (c->lost_count > c->intact_count && take_from_copies(c, row))
        return true;
    for (unsigned i = c->lost_count - 1; i > 0 && c->lost_count > c->intact_count; i--)
        if (take_from_copies(c, c->lost[i]))
            c->lost[i] = c->lost[--c->lost_count];
    return c->lost_count <= c->intact_count && solve(c);
}

int decode_block(struct decoder *decoder, uint64_t block, uint8_t *data)
{
    const struct layout *layout = decoder->layout;
    unsigned rank = rank_of(layout, block), row = rank / layout->width;
    size_t crcs_size = sizeof(uint32_t) * (layout->rows + layout->parity_rows);

    if (rank == NO_RANK)
        return 0;

    AUTO_FREE struct codeword *c = xrealloc(NULL, 1, sizeof(*c));
    size_t length = block_length(layout, block);
    memset(c, 0, offsetof(struct codeword, remainders[layout->parity_rows]));
    c->decoder = decoder;
    c->layout = layout;
    c->column = rank % layout->width;
    if (decoder->stored.read(decoder->stored.context, crcs_offset(layout, c->column), crcs_size,
                             c->crcs) != (ssize_t)crcs_size)
        return -EDAMAGE;
    if (block_crc(data, length) == c->crcs[row])
        return 0;

    c->code = code_of(layout);
    bool found = recover(c, row);
    if (found)
        memcpy(data, c->block, length);
    code_free(&c->code);
    return found ? 0 : -EDAMAGE;
}
