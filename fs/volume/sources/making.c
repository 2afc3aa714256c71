/*
 * Making parity from the slices that a scrub is checking anyway, so that it reads nothing twice.
 *
 * The file may be written meanwhile, and is not held still. Instead the CRCs of the slices that
 * were fed are added up, and the parity is kept only if they are then the record's.
 */
#include <string.h>

#include "fs/volume/sources/inside.h"
#include "fs/volume/sources/parity.h"

#define AUDIT_CHUNK (256 * KIB)

/* A stripe that is being fed. */
struct work {
    struct work *next;
    struct stripe stripe; /* whose sums count what has not been fed as zeros */
    struct layout layout;
    struct encoder *encoder;
    unsigned feeders;
    bool spoilt;
};

struct making {
    struct sources *sources;
    struct file *file;
    bool audits;

    pthread_mutex_t mutex;
    struct work *works;
    struct coverage_memo memo;
    struct error *failure; /* to store some, or NULL */

    /* Stripes, by number: those that have been looked at, and those of them that lack parity. */
    struct ranges seen, lacking;
};

struct making *making_open(struct sources *sources, struct file *file, bool audits)
{
    struct making *making = xcalloc(1, sizeof(*making));

    *making = (struct making){sources, file, audits, PTHREAD_MUTEX_INITIALIZER};
    return making;
}

static void free_work(struct work *work)
{
    encoder_close(work->encoder);
    stripe_clear(&work->stripe);
    free(work);
}

/* Those that nobody is feeding, if they are spoilt or come before the stripe `below`. */
static void discard_works(struct making *making, uint64_t below)
{
    for (struct work **slot = &making->works, *work; (work = *slot);) {
        if (work->feeders || (!work->spoilt && work->stripe.number >= below)) {
            slot = &work->next;
        } else {
            *slot = work->next;
            free_work(work);
        }
    }
}

void making_close(struct making *making)
{
    discard_works(making, UINT64_MAX);
    ranges_clear(&making->seen);
    ranges_clear(&making->lacking);
    free(making->failure);
    free(making);
}

/* ---- What the record says of a stripe ---- */

static uint32_t segment_size_of(const struct making *making)
{
    return home_settings(making->sources->home)->segment_size;
}

/* The blocks that are not known to be zeros, by their numbers in the stripe. */
static int find_blocks(const struct making *making, struct range bytes, struct ranges *blocks)
{
    struct sought not_zeros = {.data = true, .lacking = SUM_BIT(SUM_CRC32)};
    uint64_t unit = segment_size_of(making), end = DIV_ROUND_UP(bytes.end, unit);

    for (uint64_t index = bytes.start / unit, found; index < end; index = found + 1) {
        int err = file_find_segment(making->file, index, end, not_zeros, &found);
        if (err || found < index || found >= end)
            return err;
        ranges_add(blocks, (found * unit - bytes.start) / PARITY_BLOCK,
                   DIV_ROUND_UP(MIN((found + 1) * unit, bytes.end) - bytes.start, PARITY_BLOCK));
    }
    return 0;
}

static bool is_current(const struct making *making, const struct stripe *stripe)
{
    struct known_sums recorded;

    file_begin_reading(making->file);
    struct range bytes = stripe_range(stripe->number, file_size(making->file));
    bool current = stripe->size && stripe->size == bytes.end - bytes.start &&
                   !file_sum_of(making->file, bytes, SUM_BIT(SUM_CRC32), &recorded) &&
                   known_agree(&stripe->sums, &recorded);
    file_end_access(making->file);
    return current;
}

static bool reads_back(const struct making *making, const struct stripe *stripe)
{
    struct extent left = stripe->extent;
    AUTO_CLOSE int fd = pack_open(making->sources->packs, left.pack);
    AUTO_FREE uint8_t *buffer = xrealloc(NULL, MIN(left.length, AUDIT_CHUNK) + 1, 1);
    uint64_t crc = 0;

    for (size_t size; left.length; left.start += size, left.length -= size) {
        size = MIN(left.length, AUDIT_CHUNK);
        if (pread_full(fd, buffer, size, left.start) != (ssize_t)size)
            return false;
        crc = crc_combine(SUM_CRC32C, crc, crc32c_of(buffer, size), size);
    }
    return crc == stripe->crc;
}

static bool has_parity(struct making *making, uint64_t number, bool audits)
{
    struct sources *sources = making->sources;
    AUTO_STRIPE struct stripe stripe = {0};

    if (catalog_get_stripe(sources->catalog, file_id(making->file), number, &stripe) ||
        stripe.percent != home_parity(sources->home) || !is_current(making, &stripe))
        return false;
    return audits ? reads_back(making, &stripe)
                  : packs_hold(sources->packs, stripe.extent, &making->memo);
}

/* ---- Feeding ---- */

/* With the mutex held. NULL if there is nothing to make parity of. */
static struct work *begin_work(struct making *making, uint64_t number)
{
    struct range bytes = stripe_range(number, file_size(making->file));
    struct stripe stripe = {file_id(making->file), number, bytes.end - bytes.start,
                            .sums.known = file_sums(making->file) & SUMS_CRC,
                            .percent = home_parity(making->sources->home)};

    ranges_add(&making->lacking, number, number + 1);
    if (!stripe.percent || find_blocks(making, bytes, &stripe.blocks) || !stripe.blocks.count) {
        stripe_clear(&stripe);
        return NULL;
    }
    known_extend(&stripe.sums, stripe.size);

    struct work *work = xcalloc(1, sizeof(*work));
    *work = (struct work){making->works, stripe};
    work->layout = layout_of(stripe.size, &work->stripe.blocks, stripe.percent);
    work->encoder = encoder_open(&work->layout);
    making->works = work;
    return work;
}

/* With the mutex held. Slices come nearly in order, so a work that is far behind has missed one. */
static struct work *find_work(struct making *making, uint64_t number)
{
    if (ranges_add(&making->seen, number, number + 1)) {
        discard_works(making, number - MIN(number, 1));
        return has_parity(making, number, making->audits) ? NULL : begin_work(making, number);
    }

    struct work *work = making->works;
    while (work && (work->stripe.number != number || work->spoilt))
        work = work->next;
    return work;
}

/* With the mutex held. False if the slice is of no use, and so neither is the work. */
static bool count_slice(struct work *work, struct range slice, const struct known_sums *sums)
{
    struct stripe *stripe = &work->stripe;
    uint64_t end = stripe->number * STRIPE_SIZE + stripe->size;
    struct known_sums zeros = {sums->known & stripe->sums.known};

    if (!zeros.known || slice.end > end || (slice.end % PARITY_BLOCK && slice.end != end))
        return false;
    known_extend(&zeros, slice.end - slice.start);
    stripe->sums.known = zeros.known;
    for_each_sum(id, zeros.known)
        stripe->sums.sums.value[id] ^=
            crc_shift(id, sums->sums.value[id] ^ zeros.sums.value[id], end - slice.end);
    return true;
}

/*
 * A segment that was zeros when the work began is left out of it, though it may have been fed. And
 * one that had no sums then is in it, though it may be zeros, and so shift the blocks of the rest
 * into other codewords than the stated tolerance has them in.
 */
static bool is_of_just_the_data(const struct making *making, const struct stripe *stripe)
{
    uint64_t start = stripe->number * STRIPE_SIZE;
    struct ranges data = {0};
    bool same = !find_blocks(making, (struct range){start, start + stripe->size}, &data) &&
                data.count == stripe->blocks.count &&
                !memcmp(data.items, stripe->blocks.items, data.count * sizeof(data.items[0]));

    ranges_clear(&data);
    return same;
}

static void store(struct making *making, struct work *work)
{
    struct stripe *stripe = &work->stripe;
    const void *parity = encoder_result(work->encoder);
    size_t size = work->layout.stored_size;
    struct error error;

    if (!is_of_just_the_data(making, stripe) || !is_current(making, stripe))
        return;
    stripe->extent.length = size;
    stripe->crc = crc32c_of(parity, size);

    int err = packs_put(making->sources->packs, stripe, parity, &error);
    busy_mutex_lock(&making->mutex);
    if (!err)
        ranges_remove(&making->lacking, stripe->number, stripe->number + 1);
    if (err && !making->failure) {
        making->failure = xcalloc(1, sizeof(error));
        *making->failure = error;
    }
    pthread_mutex_unlock(&making->mutex);
}

void making_feed(struct making *making, struct range slice, const uint8_t *data,
                 const struct known_sums *sums)
{
    uint64_t number = slice.start / STRIPE_SIZE;

    assert(slice.end <= (number + 1) * STRIPE_SIZE);
    busy_mutex_lock(&making->mutex);
    struct work *work = find_work(making, number);
    bool counted = work && count_slice(work, slice, sums);
    if (work)
        work->feeders++;
    pthread_mutex_unlock(&making->mutex);
    if (!work)
        return;

    bool done = counted && encoder_add(work->encoder, slice.start - number * STRIPE_SIZE, data,
                                       slice.end - slice.start);
    busy_mutex_lock(&making->mutex);
    work->spoilt |= done || !counted;
    pthread_mutex_unlock(&making->mutex);
    if (done)
        store(making, work);

    busy_mutex_lock(&making->mutex);
    work->feeders--;
    discard_works(making, 0);
    pthread_mutex_unlock(&making->mutex);
}

/* ---- What is left ---- */

/* The first stripe from `from` on that has any data, or UINT64_MAX. */
static int next_with_data(const struct making *making, uint64_t from, uint64_t *number)
{
    uint64_t unit = segment_size_of(making), index;
    int err = file_find_segment(making->file, from * (STRIPE_SIZE / unit), TO_THE_END,
                                (struct sought){.data = true}, &index);

    *number = !err && index * unit < file_size(making->file) ? MAX(index * unit / STRIPE_SIZE, from)
                                                             : UINT64_MAX;
    return err;
}

/* Parity is made only of bytes that have sums, and match them. */
static bool can_be_made(const struct making *making, struct range bytes)
{
    uint64_t unit = segment_size_of(making), end = DIV_ROUND_UP(bytes.end, unit), unknown;

    return file_next_bad(making->file, bytes.start).start >= bytes.end &&
           !file_find_segment(making->file, bytes.start / unit, end,
                              (struct sought){.lacking = SUM_BIT(SUM_CRC32)}, &unknown) &&
           unknown == end;
}

int making_next(struct making *making, struct range *stripe)
{
    uint64_t from = DIV_ROUND_UP(stripe->end, STRIPE_SIZE), number;

    discard_works(making, UINT64_MAX);
    for (;; from = number + 1) {
        int err = next_with_data(making, from, &number);
        if (!err)
            err = packs_drop(making->sources->packs, file_id(making->file), from, number);
        if (err || number == UINT64_MAX)
            return err ? err : -ENOENT;

        *stripe = stripe_range(number, file_size(making->file));
        bool lacks = ranges_overlap(&making->lacking, number, number + 1) ||
                     !has_parity(making, number, false);
        ranges_add(&making->seen, number, number + 1);
        if (lacks && !making->failure && can_be_made(making, *stripe) && begin_work(making, number))
            return 0;
    }
}

bool making_has_failed(struct making *making, struct error *error)
{
    if (making->failure)
        *error = *making->failure;
    return making->failure;
}
