/* Asking the sources for a segment: the nearest first, and guesses last. */
#include <stdio.h>
#include <string.h>

#include "crc/correct.h"
#include "fs/volume/sources/inside.h"

/* Of a file's hard links, how many are looked for in the mirror. */
#define MAX_NAMES 8

bool segment_matches(const struct bad_segment *bad, const void *data)
{
    sum_set known = bad->sums.known;
    struct known_sums actual = {known, sums_compute(known, data, bad->length)};

    return known_agree(&actual, &bad->sums);
}

struct short_text origins_text(unsigned origins)
{
    static const char *const names[] = {"parity", "mirror", "copy", "bit", "zeros", "retry"};
    struct short_text text = {""};

    for (size_t i = 0, at = 0; i < ARRAY_SIZE(names); i++)
        if (origins & 1U << i)
            at += (size_t)snprintf(text.text + at, sizeof(text.text) - at, "%s%s", at ? "+" : "",
                                   names[i]);
    return text;
}

/* One of the file's names. Its links need not be links in the mirror, nor all of one age. */
struct mirrored {
    struct mirror *mirror;
    char *path;
};

static ssize_t read_mirror(void *context, uint64_t offset, size_t length, void *buffer)
{
    const struct mirrored *name = context;

    return mirror_read(name->mirror, name->path, offset, length, buffer);
}

static size_t list_names(const struct search *search, struct mirrored names[static MAX_NAMES])
{
    struct sources *sources = search->sources;
    struct entry name = {0};
    size_t count = 0;

    if (!*home_healing(sources->home).mirror)
        return 0;
    while (count < MAX_NAMES && !catalog_next_name(sources->catalog, search->id, &name)) {
        names[count] = (struct mirrored){sources->mirror};
        count += !catalog_entry_path(sources->catalog, &name, &names[count].path);
    }
    return count;
}

struct hunt {
    struct search *search;
    const struct bad_segment *bad;
    uint8_t *buffer;
    uint8_t *own;          /* what the disk has of it, with zeros for the rest */
    struct source *copies; /* the search's, and then the mirror's */
    size_t copy_count;
    bool cancelled;
};

/* The one test that all candidates meet. */
static bool accept(struct hunt *hunt, unsigned origins)
{
    bool matches = segment_matches(hunt->bad, hunt->buffer);

    if (matches)
        hunt->search->origins |= origins;
    return matches;
}

static unsigned origin_of_copy(const struct hunt *hunt, size_t index)
{
    return index >= hunt->search->copy_count ? FROM_MIRROR : FROM_COPY;
}

static bool fetch_copy(struct hunt *hunt, size_t index)
{
    const struct source *copy = &hunt->copies[index];
    ssize_t count = copy->read(copy->context, hunt->bad->offset, hunt->bad->length, hunt->buffer);

    hunt->cancelled |= count == -ECANCELED;
    return count == hunt->bad->length;
}

static bool try_zeros(struct hunt *hunt)
{
    memset(hunt->buffer, 0, hunt->bad->length);
    return accept(hunt, FROM_ZEROS);
}

/* A weak sector may be readable this time, or somebody else may have put it right. */
static bool try_own(struct hunt *hunt)
{
    const struct bad_segment *bad = hunt->bad;
    struct backing *own = hunt->search->own;
    struct ranges lost = {0};

    if (own && disk_read_sectors(own, hunt->buffer, bad->length, bad->offset, &lost) >= 0)
        memcpy(hunt->own, hunt->buffer, bad->length);
    ranges_clear(&lost);
    return accept(hunt, FROM_RETRY);
}

static bool try_parity(struct hunt *hunt, size_t copy_count)
{
    const struct bad_segment *bad = hunt->bad;
    struct decoder decoder = {.copies = hunt->copies, .copy_count = copy_count};
    unsigned origins = FROM_PARITY;

    memcpy(hunt->buffer, hunt->own, bad->length);
    if (rebuild_segment(hunt->search, (struct range){bad->offset, bad->offset + bad->length},
                        &decoder, hunt->buffer))
        return false;
    for (size_t i = 0; i < MIN(copy_count, 64); i++)
        origins |= decoder.copies_used >> i & 1 ? origin_of_copy(hunt, i) : 0;
    return accept(hunt, origins);
}

static bool try_copies(struct hunt *hunt)
{
    for (size_t i = 0; i < hunt->copy_count; i++)
        if (fetch_copy(hunt, i) && accept(hunt, origin_of_copy(hunt, i)))
            return true;
    return false;
}

/* CRC-32 finds the bit, so it cannot also vouch for the result: that takes a second sum. */
static bool flip_bit(struct hunt *hunt, unsigned origins)
{
    const struct bad_segment *bad = hunt->bad;
    bool found =
        bad->sums.known & SUM_BIT(SUM_CRC32) && bad->sums.known & ~SUM_BIT(SUM_CRC32) &&
        crc_correct_bit(SUM_CRC32, hunt->buffer, bad->length, bad->sums.sums.value[SUM_CRC32]) &&
        accept(hunt, origins | FROM_BIT);

    hunt->search->corrected_bits += found;
    return found;
}

static bool try_bits(struct hunt *hunt)
{
    memcpy(hunt->buffer, hunt->own, hunt->bad->length);
    if (hunt->search->own && flip_bit(hunt, 0))
        return true;
    for (size_t i = 0; i < hunt->copy_count; i++)
        if (fetch_copy(hunt, i) && flip_bit(hunt, origin_of_copy(hunt, i)))
            return true;
    return false;
}

int search_segment(struct search *search, const struct bad_segment *bad, uint8_t *buffer)
{
    AUTO_FREE uint8_t *own = xcalloc(bad->length, 1);
    AUTO_FREE struct source *copies = xcalloc(search->copy_count + MAX_NAMES, sizeof(*copies));
    struct hunt hunt = {search, bad, buffer, own, copies, search->copy_count};
    struct mirrored names[MAX_NAMES];
    size_t name_count = list_names(search, names);

    for (size_t i = 0; i < search->copy_count; i++)
        copies[i] = search->copies[i];
    for (size_t i = 0; i < name_count; i++)
        copies[hunt.copy_count++] = (struct source){read_mirror, &names[i]};

    bool found = bad->sums.known &&
                 (try_zeros(&hunt) || try_own(&hunt) || try_parity(&hunt, 0) || try_copies(&hunt) ||
                  (hunt.copy_count && try_parity(&hunt, hunt.copy_count)) || try_bits(&hunt));
    for (size_t i = 0; i < name_count; i++)
        free(names[i].path);
    return found ? 0 : hunt.cancelled ? -ECANCELED : -EDAMAGE;
}
