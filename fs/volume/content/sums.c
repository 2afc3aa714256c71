/* The sum of a file, or of any part of it, from the sums of its segments. */
#include "crc/xxh3.h"
#include "fs/volume/content/inside.h"

/* Appends the CRC of part of one segment to `sums`. */
static int append_piece(struct handle *handle, struct range piece, struct known_sums *sums)
{
    uint64_t skip = piece.start % handle->segment_size, length = piece.end - piece.start;
    bool damaged;

    if (!length)
        return 0;

    uint8_t *buffer = pipeline_get_buffer(handle->pipeline);
    ssize_t count = check_segments(handle, piece.start - skip, 1, buffer, &damaged);
    if (count >= 0 && !damaged) {
        struct known_sums of_piece = {sums->known,
                                      sums_compute(sums->known, buffer + skip, length)};
        known_append(sums, &of_piece, length);
    }
    pipeline_put_buffer(handle->pipeline, buffer);
    return count < 0 ? (int)count : damaged ? -EDAMAGE : 0;
}

static int append_segments(struct handle *handle, struct range range, struct known_sums *sums)
{
    struct known_sums run;
    int err = file_sum_of(handle->file, range, sums->known, &run);

    if (!err)
        known_append(sums, &run, range.end - range.start);
    return err;
}

/* Gives a range that ends TO_THE_END its true end. */
static int fit_to_file(struct range *range, uint64_t size)
{
    if (range->end == TO_THE_END)
        range->end = size;
    return range->end > size || range->start > range->end ? -ENODATA : 0;
}

/* Leaves `sums` unknown if a segment lacks them. */
static int sum_locked(struct handle *handle, struct range range, struct known_sums *sums)
{
    uint64_t size = file_size(handle->file);
    int err = fit_to_file(&range, size);

    if (err || size == 0) /* an empty file may be held to the sum of what it has lost */
        return err ? err : append_segments(handle, range, sums);

    struct range inner = {MIN(ROUND_UP(range.start, handle->segment_size), range.end)};
    inner.end =
        MAX(range.end == size ? size : ROUND_DOWN(range.end, handle->segment_size), inner.start);
    err = append_piece(handle, (struct range){range.start, inner.start}, sums);
    if (!err && inner.start < inner.end)
        err = append_segments(handle, inner, sums);
    return err ? err : append_piece(handle, (struct range){inner.end, range.end}, sums);
}

static int crc_of(struct handle *handle, enum sum_id id, struct range range,
                  const struct cancel *cancel, uint64_t *value)
{
    for (int fills = 0;; fills++) {
        struct known_sums sums = {SUM_BIT(id)};
        file_begin_reading(handle->file);
        int err = sum_locked(handle, range, &sums);
        file_end_access(handle->file);
        *value = sums.sums.value[id];
        if (err || sums.known)
            return err;

        /* What is still unknown after a fill is damaged, or was being changed outside. */
        if (fills && file_view(handle->file).condition.finding)
            return -EDAMAGE;
        err = fills < MAX_TRIES ? handle_fill(handle, range, id, cancel) : -EBUSY;
        if (err)
            return err;
    }
}

/* With the file held for reading, and again on return. Writers get their turn between slices. */
static int read_xxh3(struct handle *handle, struct range range, const struct cancel *cancel,
                     uint64_t *value)
{
    uint8_t *buffer = pipeline_get_buffer(handle->pipeline);
    struct xxh3_stream *stream = xxh3_begin();
    uint64_t version = file_version(handle->file);
    uint64_t at = ROUND_DOWN(range.start, handle->segment_size);
    int err = 0;

    while (at < range.end && !err) {
        size_t length = MIN(HANDLE_MAX_IO, range.end - at),
               skip = range.start - MIN(range.start, at);
        bool damaged;
        ssize_t count = check_segments(handle, at, length, buffer, &damaged);
        err = count < 0 ? (int)count : damaged ? -EDAMAGE : 0;
        if (!err)
            xxh3_add(stream, buffer + skip, length - skip);
        at += length;
        if (!err && at < range.end) {
            file_end_access(handle->file);
            err = cancel_check(cancel);
            file_begin_reading(handle->file);
        }
        if (!err && file_version(handle->file) != version)
            err = -ECHANGED;
    }
    *value = xxh3_end(stream);
    pipeline_put_buffer(handle->pipeline, buffer);
    return err;
}

/* The answer is for the file as it was at the start: an append meanwhile does not spoil it. */
static int try_xxh3(struct handle *handle, struct range range, const struct cancel *cancel,
                    uint64_t *value)
{
    file_begin_reading(handle->file);
    struct record record = file_view(handle->file).record;
    int err = fit_to_file(&range, record.stamp.size);
    bool whole = range.start == 0 && range.end == record.stamp.size;

    *value = record.total.sums.value[SUM_XXH3];
    if (!err && !(whole && record.total.known & SUM_BIT(SUM_XXH3))) {
        err = read_xxh3(handle, range, cancel, value);
        if (!err && whole && range.end == file_size(handle->file))
            file_learn_xxh3(handle->file, *value);
    }
    file_end_access(handle->file);
    return err;
}

static int xxh3_of(struct handle *handle, struct range range, const struct cancel *cancel,
                   uint64_t *value)
{
    int err = -ECHANGED;

    for (int tries = 0; err == -ECHANGED && tries < MAX_TRIES; tries++)
        err = try_xxh3(handle, range, cancel, value);
    return err == -ECHANGED ? -EBUSY : err;
}

int handle_sum(struct handle *handle, enum sum_id id, struct range range,
               const struct cancel *cancel, uint64_t *value)
{
    ssize_t err = handle->sums & SUM_BIT(id) ? handle_follow_edit(handle, cancel) : -ENODATA;
    int tries = 0;

    if (err)
        return (int)err;
    do
        err = id == SUM_XXH3 ? xxh3_of(handle, range, cancel, value)
                             : crc_of(handle, id, range, cancel, value);
    while (adopt_and_retry(handle, &err, &tries) || heal_and_retry(handle, err, range, &tries));
    return (int)err;
}

int handle_segment_sum(struct handle *handle, enum sum_id id, uint64_t index,
                       const struct cancel *cancel, uint64_t *value)
{
    uint64_t size = file_size(handle->file);

    if (index >= DIV_ROUND_UP(size, handle->segment_size))
        return -ENODATA;

    uint64_t start = index * handle->segment_size;
    return handle_sum(handle, id, (struct range){start, MIN(start + handle->segment_size, size)},
                      cancel, value);
}
