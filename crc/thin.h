/*
 * CRC-32 with fewer multiplications, for x86 cores whose multiplier is the bottleneck while their
 * other ports idle. A template that follows fold.h.
 *
 * A multiple of P can be added to a message without changing its CRC. With the right offsets,
 * 1 + the sum of x^-offset is a multiple of P, and squaring keeps it one, so the offsets may count
 * whole vectors as well as bits. A vector can therefore be dropped if it is added to those that lie
 * at each offset after it: a few XORs in place of a fold. Each stripe's first vectors go that way.
 *
 * The including file defines
 *   thin_offsets     those offsets, in ascending order
 *   STRIPE_VECTORS   at least DROPPED plus the last offset
 *   DROPPED          a multiple of 4
 *   HOLDS_DROPPED    true if the registers have room for the dropped vectors. If not they are
 *                    loaded again, and no offset may be less than DROPPED
 * and gets thin_update().
 */
#define STRIPE_BYTES (STRIPE_VECTORS * sizeof(vector))
#define FIRST_LOADED (HOLDS_DROPPED ? 0 : DROPPED)
#define THIN_ABREAST 4
#define PREFETCH_AHEAD (2 * STRIPE_BYTES)

_Static_assert((DROPPED + THIN_ABREAST) * sizeof(vector) <= CRC_MAX_FOLD,
               "the factors must reach across the dropped vectors");

/* Vector `at` of a stripe, with what it receives. Every test here is decided by the compiler. */
INLINE vector load_thinned(const uint8_t *stripe, const vector *held, size_t at)
{
    vector sum = load_vector(stripe + at * sizeof(vector));

    UNROLLED
    for (size_t i = 0; i < ARRAY_SIZE(thin_offsets); i++) {
        size_t from = at - thin_offsets[i];

        if (at >= thin_offsets[i] && from < DROPPED)
            sum ^= HOLDS_DROPPED ? held[from] : load_vector(stripe + from * sizeof(vector));
    }
    return sum;
}

/* Folds whole stripes, at least one. */
INLINE uint64_t update_stripes(uint64_t state, const uint8_t *data, size_t size)
{
    const struct crc *crc = &crcs[SUM_CRC32];
    vector row[THIN_ABREAST] = {{state}};
    vector step = fold_factors(crc, THIN_ABREAST * sizeof(vector));
    vector leap = fold_factors(crc, DROPPED * sizeof(vector)); /* over the dropped vectors */

    for (const uint8_t *stripe = data; stripe < data + size; stripe += STRIPE_BYTES) {
        vector held[DROPPED];

        UNROLLED
        for (size_t at = FIRST_LOADED; at < STRIPE_VECTORS; at++) {
            vector *sum = &row[at % THIN_ABREAST], next = load_thinned(stripe, held, at);

            /* The hardware's own prefetching does not follow this loop. */
            if ((at - FIRST_LOADED) * CACHE_LINE < STRIPE_BYTES)
                __builtin_prefetch(stripe + PREFETCH_AHEAD + (at - FIRST_LOADED) * CACHE_LINE);

            /* Unless it loses track of `stripe`, the compiler keeps and spills what it loaded. */
            __asm__ volatile("" : "+v"(next), "+r"(stripe));
            if (at < DROPPED)
                held[at] = next;
            else
                *sum = multiply_halves(*sum, at < DROPPED + THIN_ABREAST ? leap : step) ^ next;
        }
        leap = fold_factors(crc, (DROPPED + THIN_ABREAST) * sizeof(vector));
    }
    return block_state(crc, merge_blocks(crc, merge_vectors(crc, row, THIN_ABREAST)));
}

/* As fold_update(). */
static TARGET uint64_t thin_update(const struct crc *crc, uint64_t state, const uint8_t *data,
                                   size_t size)
{
    if (crc != &crcs[SUM_CRC32] || size < STRIPE_BYTES)
        return fold_update(crc, state, data, size);

    size_t head = head_size(data, size);
    size_t done = head + ROUND_DOWN(size - head, STRIPE_BYTES);

    if (head)
        state = crc_update_by_table(crc, state, data, head);
    state = update_stripes(state, data + head, done - head);
    return done < size ? fold_update(crc, state, data + done, size - done) : state;
}
