/* Parity, against arithmetic that owes nothing to ISA-L or to crc/. */
#include "common/errors.h"
#include "fs/volume/sources/erasure.h"
#include "tests/unit/support/expect.h"

/* ---- GF(2^8), modulo x^8 + x^4 + x^3 + x^2 + 1 ---- */

static uint8_t products[256][256], inverses[256];

static uint8_t multiply(unsigned a, unsigned b)
{
    unsigned product = 0;

    for (; b; b >>= 1, a = a << 1 ^ (a & 0x80 ? 0x11d : 0))
        product ^= b & 1 ? a : 0;
    return (uint8_t)product;
}

static int make_field(void **state)
{
    for (unsigned a = 0; a < 256; a++)
        for (unsigned b = 0; b < 256; b++)
            if ((products[a][b] = multiply(a, b)) == 1)
                inverses[a] = (uint8_t)b;
    return 0;
}

static void put_crc32c(uint8_t *out, const uint8_t *data, size_t length)
{
    static uint32_t table[256];
    uint32_t crc = UINT32_MAX;

    for (uint32_t byte = 1; !table[255]; byte++) {
        table[byte] = byte;
        for (int bit = 0; bit < 8; bit++)
            table[byte] = table[byte] >> 1 ^ (table[byte] & 1 ? 0x82f63b78 : 0);
    }
    for (size_t i = 0; i < length; i++)
        crc = crc >> 8 ^ table[(crc ^ data[i]) & 0xff];
    for (int i = 0; i < 4; i++)
        out[i] = (uint8_t)(~crc >> 8 * i);
}

/* ---- A stripe, with the parity that it should have ---- */

struct shape {
    size_t size;
    unsigned percent;
    bool has_holes;
};

static const struct shape shapes[] = {
    {1, 1},
    {31, 50},
    {PARITY_BLOCK - 1, 3},
    {PARITY_BLOCK, 50},
    {PARITY_BLOCK + 1, 3},
    {2 * PARITY_BLOCK + 1, 50},
    {10 * PARITY_BLOCK + 33, 25},
    {100 * PARITY_BLOCK, 3},
    {101 * PARITY_BLOCK, 3},
    {128 * PARITY_BLOCK, 50},     /* the largest codeword */
    {128 * PARITY_BLOCK + 1, 10}, /* a last row of one byte */
    {386 * PARITY_BLOCK - 7, 5},  /* a last row that is half full */
    {2200 * PARITY_BLOCK + 77, 2},
    {2 * PARITY_BLOCK + 5, 50, true},
    {40 * PARITY_BLOCK + 100, 20, true},
    {700 * PARITY_BLOCK + 1, 7, true},
};

struct bytes {
    uint8_t *data;
    size_t size;
    size_t unreadable; /* one more than the offset of a block that gives EIO */
};

struct sample {
    struct bytes file, stored;
    struct ranges blocks;
    size_t *ranked; /* the blocks that have data */
    size_t count, width, rows, spare, parity_length;
    struct layout layout;
};

static size_t length_of(const struct sample *s, size_t block)
{
    return MIN(PARITY_BLOCK, s->file.size - block * PARITY_BLOCK);
}

static uint8_t *parity_in(const struct sample *s, uint8_t *stored, size_t row, size_t column)
{
    return stored + (row * s->width + column) * s->parity_length;
}

static uint8_t *crc_in(const struct sample *s, uint8_t *stored, size_t row, size_t column)
{
    return parity_in(s, stored, s->spare, 0) + 4 * (column * (s->rows + s->spare) + row);
}

/* Parity row p has 1 / ((rows + p) + r) of data row r, which makes a Cauchy matrix. */
static void encode_naively(struct sample *s)
{
    s->stored.size = s->width * (s->spare * s->parity_length + 4 * (s->rows + s->spare));
    s->stored.data = xcalloc(s->stored.size, 1);
    for (size_t rank = 0; rank < s->count; rank++) {
        size_t row = rank / s->width, column = rank % s->width;
        size_t length = length_of(s, s->ranked[rank]);
        const uint8_t *block = s->file.data + s->ranked[rank] * PARITY_BLOCK;

        put_crc32c(crc_in(s, s->stored.data, row, column), block, length);
        for (size_t p = 0; p < s->spare; p++) {
            uint8_t *parity = parity_in(s, s->stored.data, p, column);
            const uint8_t *times = products[inverses[(s->rows + p) ^ row]];
            for (size_t i = 0; i < length; i++)
                parity[i] ^= times[block[i]];
        }
    }
    for (size_t p = 0; p < s->spare; p++)
        for (size_t column = 0; column < s->width; column++)
            put_crc32c(crc_in(s, s->stored.data, s->rows + p, column),
                       parity_in(s, s->stored.data, p, column), s->parity_length);
}

/* Its holes are noise too, which must be left out. */
static void sample_open(struct sample *s, struct shape shape, uint64_t *seed)
{
    size_t all = DIV_ROUND_UP(shape.size, PARITY_BLOCK);

    *s = (struct sample){{random_fill(seed, xcalloc(shape.size, 1), shape.size), shape.size},
                         .ranked = xcalloc(all, sizeof(size_t))};
    for (size_t block = 0; block < all; block++)
        if (!shape.has_holes || block == all - 1 || (block > 1 && random_below(seed, 3))) {
            ranges_add(&s->blocks, block, block + 1);
            s->ranked[s->count++] = block;
        }
    s->width = DIV_ROUND_UP(MAX(s->count, 1), 128);
    s->rows = DIV_ROUND_UP(s->count, s->width);
    s->spare = DIV_ROUND_UP(s->rows * shape.percent, 100);
    s->parity_length = s->count == 1 ? length_of(s, s->ranked[0]) : PARITY_BLOCK;
    encode_naively(s);
    s->layout = layout_of(shape.size, &s->blocks, shape.percent);
    assert_int_equal(s->layout.stored_size, s->stored.size);
}

static void sample_close(struct sample *s)
{
    free(s->file.data);
    free(s->stored.data);
    free(s->ranked);
    ranges_clear(&s->blocks);
}

/* The numbers below `count`. The caller frees them. */
static size_t *shuffled(size_t count, uint64_t *seed)
{
    size_t *order = xcalloc(count, sizeof(*order));

    for (size_t i = 0; i < count; i++) {
        size_t other = random_below(seed, i + 1);
        order[i] = order[other];
        order[other] = i;
    }
    return order;
}

/* ---- Making parity ---- */

static void check_encoder(const struct sample *s, size_t most_blocks, uint64_t *seed)
{
    AUTO_FREE size_t *cuts = xcalloc(s->file.size / PARITY_BLOCK + 2, sizeof(*cuts));
    struct encoder *encoder = encoder_open(&s->layout);
    size_t slices = 0, fed = 0;

    for (; cuts[slices] < s->file.size; slices++) {
        size_t end = cuts[slices] + (1 + random_below(seed, most_blocks)) * PARITY_BLOCK;
        cuts[slices + 1] = MIN(end, s->file.size);
    }

    AUTO_FREE size_t *order = shuffled(slices, seed);
    for (size_t i = 0; i < slices; i++) {
        size_t start = cuts[order[i]], end = cuts[order[i] + 1], before = fed;
        for (size_t block = start / PARITY_BLOCK; block * PARITY_BLOCK < end; block++)
            fed += ranges_overlap(&s->blocks, block, block + 1);
        assert_int_equal(encoder_add(encoder, start, s->file.data + start, end - start),
                         fed == s->count && fed > before);
    }
    assert_true(!memcmp(encoder_result(encoder), s->stored.data, s->stored.size));
    encoder_close(encoder);
}

static void any_slices_in_any_order_give_the_same_parity(void **state)
{
    uint64_t seed = 1;
    struct sample s;

    for (size_t i = 0; i < ARRAY_SIZE(shapes); i++) {
        sample_open(&s, shapes[i], &seed);
        for (size_t most_blocks = 1; most_blocks <= 4096; most_blocks *= 8)
            check_encoder(&s, most_blocks, &seed);
        sample_close(&s);
    }
}

static void a_full_stripe_has_the_right_parity(void **state)
{
    uint64_t seed = 2;
    struct sample s;

    sample_open(&s, (struct shape){STRIPE_SIZE, 1}, &seed);
    check_encoder(&s, 256, &seed);
    sample_close(&s);
}

/* ---- Using it ---- */

static ssize_t read_bytes(void *context, uint64_t offset, size_t length, void *buffer)
{
    const struct bytes *bytes = context;
    size_t start = MIN(offset, bytes->size), count = MIN(length, bytes->size - start);

    if (bytes->unreadable == offset + 1)
        return -EIO;
    memcpy(buffer, bytes->data + start, count);
    return (ssize_t)count;
}

static struct bytes copy_of(const struct bytes *bytes)
{
    return (struct bytes){memcpy(xcalloc(bytes->size, 1), bytes->data, bytes->size), bytes->size};
}

static void spoil(uint8_t *data, size_t length, uint64_t *seed)
{
    data[random_below(seed, length)] ^= (uint8_t)(1 + random_below(seed, 255));
}

/* A block that cannot be had is left as it is, and so are the bytes past a short one. */
static void check_block(const struct sample *s, struct decoder *decoder, size_t block, bool can)
{
    const struct bytes *file = decoder->data.context;
    uint8_t found[PARITY_BLOCK], wanted[PARITY_BLOCK];
    size_t at = block * PARITY_BLOCK, length = length_of(s, block);

    memcpy(memset(found, 0x5a, sizeof(found)), file->data + at, length);
    memcpy(memset(wanted, 0x5a, sizeof(wanted)), (can ? s->file.data : file->data) + at, length);
    assert_int_equal(decode_block(decoder, block, found), can ? 0 : -EDAMAGE);
    assert_true(!memcmp(found, wanted, sizeof(found)));
}

/* One codeword loses `lost` blocks in all, of which `lost_parity` are parity. */
static void check_loss(const struct sample *s, size_t column, size_t lost, size_t lost_parity,
                       uint64_t *seed)
{
    size_t rows = DIV_ROUND_UP(s->count - column, s->width), lost_data = lost - lost_parity;
    AUTO_FREE size_t *order = shuffled(rows, seed), *parity_order = shuffled(s->spare, seed);
    struct bytes file = copy_of(&s->file), stored = copy_of(&s->stored);
    struct decoder decoder = {&s->layout, {read_bytes, &stored}, {read_bytes, &file}};

    for (size_t i = 0; i < lost_parity; i++)
        spoil(parity_in(s, stored.data, parity_order[i], column), s->parity_length, seed);
    for (size_t i = 0; i < lost_data; i++) {
        size_t block = s->ranked[order[i] * s->width + column];
        spoil(file.data + block * PARITY_BLOCK, length_of(s, block), seed);
        file.unreadable = i == 1 ? block * PARITY_BLOCK + 1 : file.unreadable;
    }

    /* Solving for one block of a large loss takes all of the equations, so a few will do. */
    for (size_t i = 0; i < MIN(lost_data, 4); i++)
        check_block(s, &decoder, s->ranked[order[i] * s->width + column], lost <= s->spare);
    if (lost_data < rows)
        check_block(s, &decoder, s->ranked[order[lost_data] * s->width + column], true);
    free(file.data);
    free(stored.data);
}

static void a_codeword_survives_as_many_losses_as_it_has_parity_and_no_more(void **state)
{
    uint64_t seed = 3;
    struct sample s;

    for (size_t i = 0; i < ARRAY_SIZE(shapes); i++) {
        sample_open(&s, shapes[i], &seed);
        size_t columns[] = {0, (s.count - 1) % s.width, s.width - 1};
        for (size_t c = 0; c < MIN(ARRAY_SIZE(columns), s.width); c++) {
            size_t rows = DIV_ROUND_UP(s.count - columns[c], s.width);
            for (size_t lost = 0; lost <= s.spare + 1; lost++) {
                if (lost <= rows)
                    check_loss(&s, columns[c], lost, 0, &seed);
                if (lost > 1)
                    check_loss(&s, columns[c], lost, 1 + random_below(&seed, lost - 1), &seed);
            }
        }
        sample_close(&s);
    }
}

/* At the end, so that it takes in the short block and the short row. */
static void a_run_as_long_as_the_parity_is_survived(void **state)
{
    uint64_t seed = 4;
    struct sample s;

    for (size_t i = 0; i < ARRAY_SIZE(shapes); i++) {
        sample_open(&s, shapes[i], &seed);
        struct bytes file = copy_of(&s.file);
        struct decoder decoder = {&s.layout, {read_bytes, &s.stored}, {read_bytes, &file}};
        size_t first = s.count - s.spare * s.width;

        for (size_t rank = first; rank < s.count; rank++)
            spoil(file.data + s.ranked[rank] * PARITY_BLOCK, length_of(&s, s.ranked[rank]), &seed);
        for (size_t rank = first; rank < s.count; rank++)
            check_block(&s, &decoder, s.ranked[rank], true);
        if (shapes[i].has_holes)
            check_block(&s, &decoder, 0, true);

        s.stored.size--; /* which cuts into the CRCs of the last codeword */
        check_block(&s, &decoder, s.ranked[s.count - 1 - s.count % s.width], false);
        free(file.data);
        sample_close(&s);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_slices_in_any_order_give_the_same_parity),
        cmocka_unit_test(a_full_stripe_has_the_right_parity),
        cmocka_unit_test(a_codeword_survives_as_many_losses_as_it_has_parity_and_no_more),
        cmocka_unit_test(a_run_as_long_as_the_parity_is_survived),
    };

    return cmocka_run_group_tests(tests, make_field, NULL) != 0;
}
