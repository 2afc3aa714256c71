/* The sum of a file, or of any part of it, from the sums of its segments. */
#include "crc/xxh3.h"
#include "fs/volume/internal.h"
#include "fs/volume/io/io.h"
#include "fs/volume/io/verify.h"

static int still_wanted(const struct handle *handle)
{
    return handle->abandoned && handle->abandoned(handle->context) ? -EINTR : 0;
}

int handle_fill(struct handle *handle, uint64_t start, uint64_t end, enum sum_id id)
{
    struct ledger *ledger = &handle->file->ledger;
    uint32_t segment_size = ledger->shared->segment_size;
    uint64_t index = start / segment_size;
    void *buffer = NULL;
    int err;

    for (;;) {
        struct range slice;
        file_lock(handle->file);
        uint64_t last = MIN(DIV_ROUND_UP(end, segment_size), ledger_segments(ledger));
        err = ledger_next_lacking(ledger, index, last, SUM_BIT(id), &index);
        file_unlock(handle->file);
        if (err || index >= last || (err = still_wanted(handle)) ||
            (err = handle_next_slice(handle, index * segment_size, &slice)))
            break;

        slice.end = MIN(slice.end, end);
        buffer = buffer ? buffer : pipeline_get_buffer(handle->pipeline);
        if (slice.start >= slice.end || (err = handle_verify(handle, slice, buffer)))
            break;
        index = DIV_ROUND_UP(slice.end, segment_size);
    }
    if (buffer)
        pipeline_put_buffer(handle->pipeline, buffer);
    return err;
}

/* Appends the CRC of part of one segment to `sums`. */
static int append_piece(struct handle *handle, uint64_t start, uint64_t end,
                        struct known_sums *sums)
{
    uint32_t segment_size = handle->volume->settings.segment_size;
    bool damaged;

    if (start >= end)
        return 0;

    uint8_t *buffer = pipeline_get_buffer(handle->pipeline);
    ssize_t count = check_segments(handle, ROUND_DOWN(start, segment_size), 1, buffer, &damaged);
    if (count >= 0 && !damaged) {
        struct known_sums piece = {sums->known};
        piece.sums = sums_compute(piece.known, buffer + start % segment_size, end - start);
        known_append(sums, &piece, end - start);
    }
    pipeline_put_buffer(handle->pipeline, buffer);
    return count < 0 ? (int)count : damaged ? -EDAMAGE : 0;
}

static int append_segments(struct file *file, uint64_t start, uint64_t end, struct known_sums *sums)
{
    struct ledger *ledger = &file->ledger;
    uint32_t segment_size = ledger->shared->segment_size;
    struct known_sums run;
    int err = 0;

    file_lock(file);
    if (start == 0 && end == ledger->record.stamp.size) {
        if (sums->known & ~ledger->record.total.known)
            err = ledger_settle(ledger, true);
        run = ledger->record.total;
    } else {
        err = ledger_combine(ledger, start / segment_size, DIV_ROUND_UP(end, segment_size), &run);
    }
    file_unlock(file);
    if (!err)
        known_append(sums, &run, end - start);
    return err;
}

/* Leaves `sums` unknown if a segment lacks them. */
static int sum_locked(struct handle *handle, struct range range, struct known_sums *sums)
{
    uint32_t segment_size = handle->volume->settings.segment_size;
    uint64_t size = file_size(handle->file);
    uint64_t end = range.end == TO_THE_END ? size : range.end;

    if (end > size || range.start > end)
        return -ENODATA;

    if (size == 0) /* it may be held to the sum of what it has lost */
        return append_segments(handle->file, 0, 0, sums);

    uint64_t inner_start = MIN(ROUND_UP(range.start, segment_size), end);
    uint64_t inner_end = MAX(end == size ? end : ROUND_DOWN(end, segment_size), inner_start);
    int err = append_piece(handle, range.start, inner_start, sums);
    if (!err && inner_start < inner_end)
        err = append_segments(handle->file, inner_start, inner_end, sums);
    return err ? err : append_piece(handle, inner_end, end, sums);
}

static int stop_if_unwanted(void *handle, struct range slice, void *data)
{
    (void)slice, (void)data;
    return still_wanted(handle);
}

/* Under outside=adopt, the recorded sums of a file that was edited are about to be replaced. */
static int adopt_if_edited(struct handle *handle)
{
    struct range all = {0, TO_THE_END};

    file_lock(handle->file);
    bool suspect = finding_is_adoptable(handle->file, &handle->opened);
    file_unlock(handle->file);
    return suspect ? handle_verify_range(handle, all, stop_if_unwanted, handle) : 0;
}

static int read_xxh3(struct handle *handle, uint64_t start, uint64_t end, uint64_t *value)
{
    uint8_t *buffer = pipeline_get_buffer(handle->pipeline);
    struct xxh3_stream *stream = xxh3_begin();
    uint64_t at = ROUND_DOWN(start, handle->volume->settings.segment_size);
    int err = 0;

    for (; at < end && !err && !(err = still_wanted(handle)); at += HANDLE_MAX_IO) {
        size_t length = MIN(HANDLE_MAX_IO, end - at), skip = start - MIN(start, at);
        bool damaged;
        ssize_t count = check_segments(handle, at, length, buffer, &damaged);
        if (!(err = count < 0 ? (int)count : damaged ? -EDAMAGE : 0))
            xxh3_add(stream, buffer + skip, length - skip);
    }
    *value = xxh3_end(stream);
    pipeline_put_buffer(handle->pipeline, buffer);
    return err;
}

/* The file's XXH3 is kept in record.total, from which any change to a segment removes it. */
static int xxh3_locked(struct handle *handle, struct range range, uint64_t *value)
{
    struct file *file = handle->file;
    struct known_sums *total = &file->ledger.record.total;
    uint64_t size = file_size(file), end = range.end == TO_THE_END ? size : range.end;
    bool whole = range.start == 0 && end == size;

    if (end > size || range.start > end)
        return -ENODATA;
    file_lock(file);
    bool kept = whole && total->known & SUM_BIT(SUM_XXH3);
    *value = total->sums.value[SUM_XXH3];
    file_unlock(file);
    if (kept)
        return 0;

    int err = read_xxh3(handle, range.start, end, value);
    file_lock(file);
    if (!err && whole && size && total->known) {
        total->known |= SUM_BIT(SUM_XXH3);
        total->sums.value[SUM_XXH3] = *value;
        file->ledger.dirty = true;
    }
    file_unlock(file);
    return err;
}

int handle_sum(struct handle *handle, enum sum_id id, struct range range, uint64_t *value)
{
    if (!(handle->volume->settings.sums & SUM_BIT(id)))
        return -ENODATA;

    int err = adopt_if_edited(handle);
    if (!err && id == SUM_XXH3) {
        pthread_rwlock_rdlock(&handle->file->io);
        err = xxh3_locked(handle, range, value);
        pthread_rwlock_unlock(&handle->file->io);
        return err;
    }
    for (int pass = 0; !err; pass++) {
        struct known_sums sums = {SUM_BIT(id)};
        pthread_rwlock_rdlock(&handle->file->io);
        err = sum_locked(handle, range, &sums);
        pthread_rwlock_unlock(&handle->file->io);
        *value = sums.sums.value[id];
        if (err || sums.known)
            break;
        /* What is still unknown after a pass is damaged, and can have no sum. */
        err = pass == 0 ? handle_fill(handle, range.start, range.end, id) : -EDAMAGE;
    }
    return err;
}

int handle_segment_sum(struct handle *handle, enum sum_id id, uint64_t index, uint64_t *value)
{
    uint32_t segment_size = handle->volume->settings.segment_size;
    uint64_t size = file_size(handle->file);

    if (index >= DIV_ROUND_UP(size, segment_size))
        return -ENODATA;

    uint64_t start = index * segment_size;
    return handle_sum(handle, id, (struct range){start, MIN(start + segment_size, size)}, value);
}
