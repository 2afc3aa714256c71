/* The arithmetic of a ledger. */
#include "fs/volume/record/chunks.h"

static struct known_sums sums_of_zeros(const struct ledger *ledger, uint64_t count)
{
    struct known_sums sums = {ledger->sums & SUMS_CRC};

    if (count == ledger->shared->segment_size)
        return ledger_zeros(ledger);
    known_extend(&sums, count);
    return sums;
}

static uint64_t whole_segments(const struct ledger *ledger)
{
    return ledger->record.stamp.size / ledger->shared->segment_size;
}

static uint32_t tail_length(const struct ledger *ledger)
{
    return ledger->record.stamp.size % ledger->shared->segment_size;
}

uint64_t ledger_segments(const struct ledger *ledger)
{
    return whole_segments(ledger) + (tail_length(ledger) != 0);
}

uint32_t ledger_segment_length(const struct ledger *ledger, uint64_t index)
{
    return index < whole_segments(ledger) ? ledger->shared->segment_size : tail_length(ledger);
}

int ledger_get(struct ledger *ledger, uint64_t index, struct known_sums *sums)
{
    struct cached_chunk *cached;

    if (index >= whole_segments(ledger)) {
        *sums = ledger->record.tail;
        return 0;
    }
    int err = chunk_load(ledger, index / CHUNK_SEGMENTS, &cached);
    if (!err)
        *sums = cached->chunk.segments[index % CHUNK_SEGMENTS];
    return err;
}

static void adjust_total(struct ledger *ledger, uint64_t index, const struct known_sums *before,
                         const struct known_sums *after)
{
    struct known_sums *total = &ledger->record.total;
    uint64_t end = index * ledger->shared->segment_size + ledger_segment_length(ledger, index);

    ledger->changes += !before->known || known_differ(before, after);
    total->known &= before->known & after->known & SUMS_CRC;
    for_each_sum(id, total->known & known_differ(before, after))
        total->sums.value[id] ^= crc_shift(id, before->sums.value[id] ^ after->sums.value[id],
                                           ledger->record.stamp.size - end);
}

static void put_in_chunk(struct ledger *ledger, struct cached_chunk *cached, uint64_t index,
                         const struct known_sums *sums)
{
    cached->chunk.segments[index % CHUNK_SEGMENTS] = *sums;
    cached->dirty = ledger->dirty = true;
    if (!sums->known)
        ranges_add(&ledger->record.blank, cached->chunk.number, cached->chunk.number + 1);
}

int ledger_set(struct ledger *ledger, uint64_t index, const struct known_sums *sums)
{
    struct cached_chunk *cached;

    if (index >= whole_segments(ledger)) {
        adjust_total(ledger, index, &ledger->record.tail, sums);
        ledger->record.tail = *sums;
        ledger->dirty = true;
        return 0;
    }
    int err = chunk_load(ledger, index / CHUNK_SEGMENTS, &cached);
    if (!err) {
        adjust_total(ledger, index, &cached->chunk.segments[index % CHUNK_SEGMENTS], sums);
        put_in_chunk(ledger, cached, index, sums);
    }
    return err;
}

static int zero_one_by_one(struct ledger *ledger, uint64_t from, uint64_t to)
{
    int err = 0;

    for (uint64_t index = from; index < to && !err; index++) {
        struct known_sums old, zeros = sums_of_zeros(ledger, ledger_segment_length(ledger, index));
        err = ledger_get(ledger, index, &old);
        if (!err && !is_zeros(&old, &zeros))
            err = ledger_set(ledger, index, &zeros);
    }
    return err;
}

/* Chunks [from, to), which hold whole segments only. */
static int zero_chunks(struct ledger *ledger, uint64_t from, uint64_t to)
{
    struct ranges *blank = &ledger->record.blank;
    uint64_t number;
    int err;

    for (uint64_t at = from; !(err = chunk_next(ledger, at, &number)) && number < to;) {
        at = number + 1;
        err = zero_one_by_one(ledger, number * CHUNK_SEGMENTS, at * CHUNK_SEGMENTS);
        if (err)
            return err;
    }
    if (err || !ranges_overlap(blank, from, to))
        return err;

    catalog_lock(ledger->shared->catalog);
    err = chunk_discard(ledger, from, to);
    if (!err) {
        ranges_remove(blank, from, to);
        err = ledger_flush(ledger);
    }
    catalog_unlock(ledger->shared->catalog);
    return err;
}

int ledger_set_zeros(struct ledger *ledger, uint64_t from, uint64_t to)
{
    uint64_t first = DIV_ROUND_UP(from, CHUNK_SEGMENTS);
    uint64_t last = MIN(to, whole_segments(ledger)) / CHUNK_SEGMENTS;

    if (first >= last)
        return zero_one_by_one(ledger, from, to);

    int err = zero_one_by_one(ledger, from, first * CHUNK_SEGMENTS);
    if (!err)
        err = zero_chunks(ledger, first, last);
    return err ? err : zero_one_by_one(ledger, last * CHUNK_SEGMENTS, to);
}

int ledger_grow(struct ledger *ledger, uint64_t size)
{
    struct record *record = &ledger->record;
    uint32_t segment_size = ledger->shared->segment_size;
    uint64_t added = size - record->stamp.size, index = whole_segments(ledger);
    uint32_t length = tail_length(ledger);

    if (length && length + added < segment_size) {
        known_extend(&record->tail, added);
    } else {
        struct cached_chunk *cached;
        int err = length ? chunk_load(ledger, index / CHUNK_SEGMENTS, &cached) : 0;
        if (err)
            return err;
        if (length) {
            known_extend(&record->tail, segment_size - length);
            put_in_chunk(ledger, cached, index, &record->tail);
        }
        record->tail = size % segment_size ? sums_of_zeros(ledger, size % segment_size)
                                           : (struct known_sums){0};
    }
    known_extend(&record->total, added);
    ledger->changes++;
    record->stamp.size = size;
    ledger->dirty = true;
    return 0;
}

/* Leaves record.total and the digests unknown. */
static int cut(struct ledger *ledger, uint64_t size)
{
    struct record *record = &ledger->record;
    uint64_t whole = size / ledger->shared->segment_size;
    uint64_t chunks = DIV_ROUND_UP(whole, CHUNK_SEGMENTS);

    record->total = (struct known_sums){0};
    record->digests.known = 0;
    ledger->changes += size != record->stamp.size;
    int err = zero_one_by_one(ledger, whole, MIN(chunks * CHUNK_SEGMENTS, whole_segments(ledger)));
    if (!err)
        err = chunk_discard(ledger, chunks, TO_THE_END);
    if (!err) {
        ranges_remove(&record->blank, chunks, TO_THE_END);
        record->tail = (struct known_sums){0};
        record->stamp.size = size;
    }
    return err;
}

int ledger_shrink(struct ledger *ledger, uint64_t size)
{
    bool had_rows = ledger->record.chunk_count;

    catalog_lock(ledger->shared->catalog);
    int err = cut(ledger, size);
    if (!err && had_rows)
        err = ledger_flush(ledger);
    catalog_unlock(ledger->shared->catalog);
    return err;
}

int ledger_forget(struct ledger *ledger, uint64_t size)
{
    int err = ledger_shrink(ledger, 0);

    if (err)
        return err;
    ledger->record.stamp.size = size;
    ranges_add(&ledger->record.blank, 0, DIV_ROUND_UP(whole_segments(ledger), CHUNK_SEGMENTS));
    ledger->dirty = true;
    return ledger_settle(ledger, false);
}

bool ledger_knows_nothing(const struct ledger *ledger)
{
    const struct record *record = &ledger->record;
    const struct range *blank = ranges_next(&record->blank, 0);
    uint64_t chunks = DIV_ROUND_UP(whole_segments(ledger), CHUNK_SEGMENTS);

    if (record->total.known || record->digests.known || record->tail.known || record->chunk_count)
        return false;
    for (size_t i = 0; i < ledger->slot_count; i++)
        if (ledger->slots[i] && ledger->slots[i]->dirty)
            return false;
    return !chunks || (blank && blank->start == 0 && blank->end == chunks);
}

/* A run of segments that all have the same sums, because they have no row; or just one. */
static int get_run(struct ledger *ledger, uint64_t from, uint64_t to, struct known_sums *sums,
                   uint64_t *end)
{
    uint64_t number = from / CHUNK_SEGMENTS, next = number;
    int err = from < whole_segments(ledger) ? chunk_next(ledger, number, &next) : 0;

    *end = from + 1;
    if (err || next == number)
        return err ? err : ledger_get(ledger, from, sums);

    const struct range *blank = ranges_next(&ledger->record.blank, number);
    bool unknown = blank && blank->start <= number;
    if (blank)
        next = MIN(next, unknown ? blank->end : blank->start);
    *sums = unknown ? (struct known_sums){0} : ledger_zeros(ledger);
    *end = MIN(to, whole_segments(ledger));
    if (next != UINT64_MAX)
        *end = MIN(*end, next * CHUNK_SEGMENTS);
    return 0;
}

int ledger_combine(struct ledger *ledger, uint64_t from, uint64_t to, struct known_sums *sums)
{
    int err = 0;

    *sums = sums_of_zeros(ledger, 0);
    for (uint64_t end; from < to && sums->known && !err; from = end) {
        struct known_sums run;
        err = get_run(ledger, from, to, &run, &end);
        if (err)
            break;
        if (end == from + 1 || !run.known)
            known_append(sums, &run, ledger_segment_length(ledger, from));
        else
            known_extend(sums, (end - from) * ledger->shared->segment_size);
    }
    return err;
}

int ledger_find(struct ledger *ledger, uint64_t from, uint64_t to, struct sought sought,
                uint64_t *index)
{
    for (uint64_t end; (*index = from) < to; from = end) {
        struct known_sums run, zeros = sums_of_zeros(ledger, ledger_segment_length(ledger, from));
        int err = get_run(ledger, from, to, &run, &end);
        if (err || (sought.data && known_differ(&run, &zeros)) || (sought.recorded && run.known) ||
            sought.lacking & ~run.known)
            return err;
    }
    return 0;
}

/* Takes chunks that have become known off the front of record.blank. */
static int trim_blank(struct ledger *ledger)
{
    struct ranges *blank = &ledger->record.blank;

    while (blank->count) {
        uint64_t number = blank->items[0].start;
        struct cached_chunk *cached;
        int err = chunk_load(ledger, number, &cached);
        if (err)
            return err;
        for (size_t i = CHUNK_SEGMENTS; i-- > 0;)
            if (!cached->chunk.segments[i].known)
                return 0;
        ranges_remove(blank, number, number + 1);
        cached->dirty = ledger->dirty = true; /* its row can go, if it is all zeros */
    }
    return 0;
}

int ledger_settle(struct ledger *ledger, bool thorough)
{
    struct record *record = &ledger->record;
    sum_set wanted = thorough ? ledger->sums & SUMS_CRC : SUM_BIT(SUM_CRC32);
    struct known_sums total;

    if (!(wanted & ~record->total.known) || record->flags & RECORD_EXPECTED)
        return 0;

    int err = trim_blank(ledger);
    if (err || record->blank.count || (tail_length(ledger) && !record->tail.known))
        return err;
    err = ledger_audit(ledger);
    if (!err)
        err = ledger_combine(ledger, 0, ledger_segments(ledger), &total);
    if (!err && known_differ(&total, &record->total))
        err = -ECATALOG;
    if (!err && total.known & ~record->total.known) {
        record->total = total;
        ledger->dirty = true;
    }
    return err;
}
