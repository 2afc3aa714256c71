/* A ledger's way to and from the catalog. The cache is direct-mapped, and grows on a conflict. */
#include "fs/volume/record/chunks.h"

#define BASE_SLOTS 4
#define MAX_SLOTS 1024
#define MAX_EXTRA_SLOTS 4096 /* over all ledgers: 20 MiB */

void ledgers_init(struct ledgers *shared, struct catalog *catalog, const struct settings *settings)
{
    AUTO_FREE void *zeros = xcalloc(1, settings->segment_size);

    *shared = (struct ledgers){catalog, settings->segment_size,
                               sums_compute(SUMS_ALL, zeros, settings->segment_size)};
}

int ledger_load(struct ledger *ledger, int64_t id)
{
    ledger->stored = true;
    return catalog_get_record(ledger->shared->catalog, id, &ledger->record);
}

void ledger_free(struct ledger *ledger)
{
    for (size_t i = 0; i < ledger->slot_count; i++)
        free(ledger->slots[i]);
    if (ledger->slot_count)
        ledger->shared->extra_slots -= ledger->slot_count - BASE_SLOTS;
    free(ledger->slots);
    ranges_clear(&ledger->record.blank);
}

static bool is_blank(const struct ledger *ledger, uint64_t number)
{
    return ranges_overlap(&ledger->record.blank, number, number + 1);
}

bool is_zeros(const struct known_sums *sums, const struct known_sums *zeros)
{
    return sums->known && !known_differ(sums, zeros);
}

static int flush_chunk(struct ledger *ledger, struct cached_chunk *cached)
{
    struct catalog *catalog = ledger->shared->catalog;
    struct record *record = &ledger->record;
    struct chunk *chunk = &cached->chunk;
    struct known_sums zeros = ledger_zeros(ledger);
    uint64_t deleted;
    int err = 0;

    chunk->length = CHUNK_SEGMENTS;
    while (chunk->length && is_zeros(&chunk->segments[chunk->length - 1], &zeros))
        chunk->length--;

    bool needed = chunk->length || is_blank(ledger, chunk->number);
    if (needed)
        err = catalog_put_chunk(catalog, record->id, chunk);
    else if (cached->stored)
        err =
            catalog_delete_chunks(catalog, record->id, chunk->number, chunk->number + 1, &deleted);
    if (err)
        return err;
    record->chunk_count += (uint64_t)(needed - cached->stored);
    cached->stored = needed;
    cached->dirty = false;
    return 0;
}

int ledger_flush(struct ledger *ledger)
{
    struct catalog *catalog = ledger->shared->catalog;
    int err = 0;

    if (!ledger->dirty)
        return 0;
    catalog_lock(catalog);
    for (size_t i = 0; i < ledger->slot_count && !err; i++)
        if (ledger->slots[i] && ledger->slots[i]->dirty)
            err = flush_chunk(ledger, ledger->slots[i]);

    /* Even after an error, so that chunk_count is true to the rows. */
    int record_err = ledger->stored ? catalog_update_record(catalog, &ledger->record)
                                    : catalog_put_record(catalog, &ledger->record);
    catalog_unlock(catalog);
    ledger->stored |= !record_err;
    ledger->dirty = err || record_err;
    return err ? err : record_err;
}

static struct cached_chunk **slot_of(struct ledger *ledger, uint64_t number)
{
    return &ledger->slots[number & (ledger->slot_count - 1)];
}

static void grow_cache(struct ledger *ledger)
{
    struct cached_chunk **old = ledger->slots;
    size_t count = ledger->slot_count;

    if (count >= MAX_SLOTS || (count && ledger->shared->extra_slots + count > MAX_EXTRA_SLOTS))
        return;
    ledger->shared->extra_slots += count;
    ledger->slot_count = count ? 2 * count : BASE_SLOTS;
    ledger->slots = xcalloc(ledger->slot_count, sizeof(void *));
    for (size_t i = 0; i < count; i++)
        if (old[i])
            *slot_of(ledger, old[i]->chunk.number) = old[i];
    free(old);
}

static int read_chunk(struct ledger *ledger, uint64_t number, struct cached_chunk *cached)
{
    const struct record *record = &ledger->record;
    struct chunk *chunk = &cached->chunk;
    int err = -ENOENT;

    if (record->chunk_count)
        err = catalog_get_chunk(ledger->shared->catalog, record->id, number, chunk);
    cached->stored = !err;
    if (err == -ENOENT) {
        uint64_t whole = record->stamp.size / ledger->shared->segment_size;
        chunk->number = number;
        if (is_blank(ledger, number))
            chunk->length = (unsigned)MIN(CHUNK_SEGMENTS, whole - number * CHUNK_SEGMENTS);
    } else if (err) {
        return err;
    }
    for (unsigned i = chunk->length; i < CHUNK_SEGMENTS; i++)
        chunk->segments[i] = ledger_zeros(ledger);
    return 0;
}

int chunk_load(struct ledger *ledger, uint64_t number, struct cached_chunk **out)
{
    struct cached_chunk *present = ledger->slot_count ? *slot_of(ledger, number) : NULL;

    if (present && present->chunk.number == number) {
        *out = present;
        return 0;
    }
    if (present || !ledger->slot_count)
        grow_cache(ledger);

    struct cached_chunk **slot = slot_of(ledger, number);
    int err = *slot && (*slot)->dirty ? ledger_flush(ledger) : 0;
    if (err)
        return err;

    struct cached_chunk *cached = xcalloc(1, sizeof(*cached));
    err = read_chunk(ledger, number, cached);
    if (err) {
        free(cached);
        return err;
    }
    free(*slot);
    *out = *slot = cached;
    return 0;
}

int chunk_discard(struct ledger *ledger, uint64_t from, uint64_t to)
{
    struct record *record = &ledger->record;
    uint64_t deleted = 0;
    int err = 0;

    if (record->chunk_count)
        err = catalog_delete_chunks(ledger->shared->catalog, record->id, from, to, &deleted);
    if (err)
        return err;
    for (size_t i = 0; i < ledger->slot_count; i++) {
        struct cached_chunk *cached = ledger->slots[i];
        if (cached && cached->chunk.number >= from && cached->chunk.number < to) {
            free(cached);
            ledger->slots[i] = NULL;
        }
    }
    record->chunk_count = from == 0 && to == TO_THE_END ? 0 : record->chunk_count - deleted;
    ledger->dirty = true;
    return 0;
}

int chunk_next(struct ledger *ledger, uint64_t from, uint64_t *number)
{
    const struct cached_chunk *present = ledger->slot_count ? *slot_of(ledger, from) : NULL;
    int err = -ENOENT;

    if (present && present->chunk.number == from) {
        *number = from;
        return 0;
    }
    if (ledger->record.chunk_count)
        err = catalog_next_chunk(ledger->shared->catalog, ledger->record.id, from, number);
    if (err == -ENOENT)
        *number = UINT64_MAX;
    else if (err)
        return err;
    for (size_t i = 0; i < ledger->slot_count && *number != from; i++) {
        const struct cached_chunk *cached = ledger->slots[i];
        if (cached && cached->dirty && cached->chunk.number >= from)
            *number = MIN(*number, cached->chunk.number);
    }
    return 0;
}

/* Reads every stored chunk, and gives each to the record `copy_to` unless that is 0. */
static int read_all(struct ledger *ledger, int64_t copy_to)
{
    struct catalog *catalog = ledger->shared->catalog;
    AUTO_FREE struct chunk *chunk = xcalloc(1, sizeof(*chunk));
    int64_t id = ledger->record.id;
    uint64_t count = 0;
    int err;

    for (uint64_t number = 0; !(err = catalog_next_chunk(catalog, id, number, &number)); number++) {
        err = catalog_get_chunk(catalog, id, number, chunk);
        if (!err && copy_to)
            err = catalog_put_chunk(catalog, copy_to, chunk);
        if (err)
            return err == -ENOENT ? -ECATALOG : err;
        count++;
    }
    return err != -ENOENT ? err : count == ledger->record.chunk_count ? 0 : -ECATALOG;
}

int ledger_audit(struct ledger *ledger)
{
    int err = ledger->audited || !ledger->record.chunk_count ? 0 : read_all(ledger, 0);

    ledger->audited = !err;
    return err;
}

int ledger_copy(struct ledger *to, struct ledger *from)
{
    int64_t id = to->record.id;
    int err = ledger_flush(from);

    if (!err)
        err = read_all(from, id);
    if (err)
        return err;
    to->record = from->record;
    to->record.id = id;
    to->record.blank = ranges_copy(&from->record.blank);
    to->changes++;
    to->dirty = true;
    return 0;
}
