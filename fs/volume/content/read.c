/*
 * The checked read, which the mount, the scrub and partial writes all share. It has three steps:
 *
 *  1. Plan: take the sums of the segments from the record.
 *  2. Fetch: read them, and sum what came. This touches nothing that is shared.
 *  3. Judge: look again at any that differ, and let the record learn the sums that it lacked.
 *
 * A program's read that meets damage lets go of the file, has it healed, and reads again. Whatever
 * is still bad then, because it may not be written back, is served straight from the sources.
 */
#include <string.h>

#include "fs/volume/content/inside.h"
#include "fs/volume/home/marks.h"
#include "fs/volume/store/cache.h"

/* How often the sources are asked for a file that is being written meanwhile. */
#define MAX_SUPPLIES 3

struct batch {
    struct handle *handle;
    struct pipeline *pipeline;
    uint64_t offset;
    uint8_t *buffer;

    /* The plan. */
    uint64_t version;
    struct stamp recorded;
    bool all_bad; /* and with no sums by which to tell that one is good again */
    size_t count, length;
    struct segment segments[MAX_SEGMENTS]; /* once judged, a good one has the sums of its bytes */

    /* What was fetched. */
    ssize_t result;
    size_t summed;
    struct span spans[MAX_SEGMENTS];
};

static int plan(struct batch *batch, struct handle *handle, uint64_t offset, size_t length,
                uint8_t *buffer)
{
    struct file_view view = file_view(handle->file);
    uint64_t end = MIN(ROUND_UP(offset + length, handle->segment_size), view.record.stamp.size);
    struct inode inode;
    int err = handle->own_fd < 0 ? 0 : handle_look(handle, &inode); /* the move may have ended */

    batch->handle = handle;
    batch->pipeline = handle->pipeline;
    batch->offset = offset;
    batch->buffer = buffer;
    batch->version = file_version(handle->file);
    batch->recorded = view.record.stamp;
    batch->all_bad = view.condition.flags & RECORD_EXPECTED;
    batch->length = end > offset ? end - offset : 0;
    batch->count = DIV_ROUND_UP(batch->length, handle->segment_size);
    assert(offset % handle->segment_size == 0 && batch->count <= MAX_SEGMENTS);
    return err ? err
               : file_get_segments(handle->file, offset / handle->segment_size, batch->count,
                                   batch->segments);
}

static void fetch(void *argument)
{
    struct batch *batch = argument;
    struct handle *handle = batch->handle;

    for (size_t i = 0, at = 0; i < batch->count; i++, at += handle->segment_size)
        batch->spans[i] =
            (struct span){batch->buffer + at, MIN(handle->segment_size, batch->length - at)};
    batch->result = disk_read(&handle->backing, batch->buffer, batch->length, batch->offset);
    batch->summed = (size_t)batch->result == batch->length
                        ? batch->count
                        : (size_t)MAX(batch->result, 0) / handle->segment_size;
    pipeline_run(batch->pipeline, handle->sums, batch->spans, batch->summed);
}

/*
 * Reads one segment again, past the cache, and sums it on the CPU, so that neither bad memory nor
 * a bad GPU gets a file blamed. Only this opens or closes a finding on a segment.
 */
static int confirm(struct handle *handle, uint64_t offset, struct span *span,
                   const struct segment *segment)
{
    struct range range = {offset, offset + span->size};
    uint8_t *data = (uint8_t *)span->data;
    struct inode inode;
    int err = node_is_local(handle->node) ? 0 : handle_look(handle, &inode);
    ssize_t count = err ? 0 : disk_read_uncached(&handle->backing, data, span->size, offset);

    if (err)
        return err;
    if (count < 0 && !is_media_error(count))
        return (int)count;
    memset(data + MAX(count, 0), 0, span->size - (size_t)MAX(count, 0));
    span->sums = sums_compute(handle->sums, data, span->size);

    sum_set differ = known_differ(&(struct known_sums){handle->sums, span->sums}, &segment->sums);
    if ((size_t)count == span->size && !differ) {
        if (!handle->backing.direct) /* the cache may hold a bad copy */
            cache_drop(handle->backing.fd, offset, span->size);
        return file_is_right(handle->file, END_RESTORED, range);
    }

    err = handle_look(handle, &inode);
    if (err)
        return err;
    if (differ && differ != (handle->sums & segment->sums.known) && !segment->bad)
        handle->content->disagreements++;
    if (count >= 0)
        return file_differs(handle->file, &inode, range);
    err = file_found(handle->file, FOUND_UNREADABLE, range);
    return err ? err : -EDAMAGE;
}

static int learn(const struct batch *batch)
{
    struct handle *handle = batch->handle;
    struct sighting sighting = {batch->recorded};
    int err = handle_look(handle, &sighting.inode);

    return err ? err
               : file_learn(handle->file, &sighting, batch->offset / handle->segment_size,
                            batch->count, batch->segments);
}

static ssize_t judge(struct batch *batch, bool *damaged)
{
    struct handle *handle = batch->handle;
    bool has_news = false, newly_bad = false;

    if (batch->result < 0 && !is_media_error(batch->result))
        return batch->result;
    *damaged = batch->all_bad;
    for (size_t i = 0; i < batch->count && !batch->all_bad; i++) {
        struct segment *segment = &batch->segments[i];
        struct span *span = &batch->spans[i];
        bool matches =
            i < batch->summed && !segment->bad &&
            !known_differ(&(struct known_sums){handle->sums, span->sums}, &segment->sums);
        int err =
            matches ? 0 : confirm(handle, batch->offset + i * handle->segment_size, span, segment);
        if (err && err != -EDAMAGE)
            return err;
        *damaged |= err != 0;
        newly_bad |= err && !segment->bad;
        has_news |= !err && handle->sums & ~segment->sums.known;
        segment->bad = err;
        if (!err)
            segment->sums = (struct known_sums){handle->sums, span->sums};
    }
    if (newly_bad)
        file_outlast_crash(handle->file); /* if it cannot, the damage is still to be told */

    int err = has_news && handle_learns(handle) ? learn(batch) : 0;
    return err ? err : (ssize_t)batch->length;
}

static ssize_t check_batch(struct batch *batch, struct handle *handle, uint64_t offset,
                           size_t length, uint8_t *buffer, bool *damaged)
{
    int err = plan(batch, handle, offset, length, buffer);

    *damaged = false;
    if (!err && batch->count)
        fetch(batch);

    ssize_t result = err || batch->count == 0 ? err : judge(batch, damaged);
    if (result < 0)
        home_note_damage(handle->content->home, (int)result);
    return result;
}

ssize_t check_segments(struct handle *handle, uint64_t offset, size_t length, uint8_t *buffer,
                       bool *damaged)
{
    struct batch batch;

    return check_batch(&batch, handle, offset, length, buffer, damaged);
}

/* Lets go of the file while the deputy fetches, and so starts again if it has been written. */
static ssize_t check_by_deputy(struct batch *batch, struct handle *handle, struct range range,
                               uint8_t *buffer, const struct deputy *deputy, bool *damaged)
{
    int err = plan(batch, handle, range.start, range.end - range.start, buffer);

    if (err || batch->count == 0)
        return err;
    file_end_access(handle->file);
    deputy->run(deputy->context, fetch, batch);
    file_begin_reading(handle->file);
    if (file_version(handle->file) != batch->version ||
        file_size(handle->file) != batch->recorded.size) {
        err = plan(batch, handle, range.start, range.end - range.start, buffer);
        batch->pipeline = handle->content->pipeline; /* the other's threads may be starved */
        if (!err)
            fetch(batch);
    }
    return err ? err : judge(batch, damaged);
}

/* Gives a slice to whatever is being made of the file. */
static void pass_on(const struct batch *batch, bool damaged, const struct deputy *deputy)
{
    struct handle *handle = batch->handle;
    struct checked slice = {{batch->offset, batch->offset + batch->length},
                            batch->buffer,
                            {damaged ? 0 : SUMS_CRC},
                            batch->version};

    for (size_t i = 0; i < batch->count; i++)
        known_append(&slice.sums, &batch->segments[i].sums, batch->spans[i].size);
    if (handle->digesting.stream)
        digesting_feed(handle, &slice, deputy);
    if (handle->making)
        making_feed(handle->making, slice.range, slice.data, &slice.sums);
}

int handle_verify(struct handle *handle, struct range slice, void *buffer,
                  const struct deputy *deputy)
{
    struct batch batch;
    ssize_t count;
    int tries = 0;
    bool damaged = false;

    slice.start = ROUND_DOWN(slice.start, handle->segment_size);
    do {
        file_begin_reading(handle->file);
        count = deputy ? check_by_deputy(&batch, handle, slice, buffer, deputy, &damaged)
                       : check_batch(&batch, handle, slice.start, slice.end - slice.start, buffer,
                                     &damaged);
        file_end_access(handle->file);
    } while (adopt_and_retry(handle, &count, &tries));
    if (count > 0 && (handle->making || handle->digesting.stream))
        pass_on(&batch, damaged, deputy);
    return (int)MIN(count, 0);
}

/* A read that ends early must not pass off a file that has grown outside the mount as complete. */
static int check_end(struct handle *handle)
{
    struct inode inode;
    int err = handle_look(handle, &inode);

    return err ? err : file_observe(handle->file, &inode);
}

static bool is_let_pass(struct handle *handle, ssize_t result)
{
    return result == -EIGNORED || (result == -EDAMAGE && handle_serves_damage(handle));
}

int handle_check_size(struct handle *handle)
{
    ssize_t err;
    int tries = 0;

    do {
        file_begin_reading(handle->file);
        err = file_is_ignored(handle->file) ? 0 : check_end(handle);
        file_end_access(handle->file);
    } while (adopt_and_retry(handle, &err, &tries));
    return is_let_pass(handle, err) ? 0 : (int)err;
}

/* `range` starts with a segment. Returns the count, of which some may be `damaged`. */
static ssize_t read_checked(struct batch *batch, struct handle *handle, struct range range,
                            uint8_t *buffer, bool *damaged)
{
    size_t length = range.end - range.start;
    ssize_t count;
    int tries = 0;

    do {
        file_begin_reading(handle->file);
        count = check_batch(batch, handle, range.start, length, buffer, damaged);
        int err = count >= 0 && (size_t)count < length ? check_end(handle) : 0;
        count = err ? err : count;
        file_end_access(handle->file);
    } while (adopt_and_retry(handle, &count, &tries));
    return count;
}

/* Replaces the bad segments in the batch's buffer. -ECHANGED if a writer was in the way. */
static int supply(const struct batch *batch)
{
    struct handle *handle = batch->handle;
    struct search search = content_search(handle->content, file_id(handle->file), handle);
    struct condition condition = file_view(handle->file).condition;
    bool may_supply =
        condition.finding ? condition_may_heal(condition) : !(condition.flags & RECORD_INHERITED);
    int err = !batch->all_bad && may_supply ? 0 : -EDAMAGE;

    for (size_t i = 0, at = 0; i < batch->count && !err; i++, at += handle->segment_size) {
        struct bad_segment bad = {batch->offset + at, (uint32_t)batch->spans[i].size,
                                  batch->segments[i].sums};
        if (batch->segments[i].bad)
            err = search_segment(&search, &bad, batch->buffer + at);
    }
    file_begin_reading(handle->file);
    if (err && file_version(handle->file) != batch->version)
        err = -ECHANGED;
    file_end_access(handle->file);
    return err;
}

static ssize_t read_healing(struct batch *batch, struct handle *handle, struct range range,
                            uint8_t *buffer)
{
    ssize_t count = -ECHANGED;

    file_begin_mending(handle->file);
    heal_on_access(handle, range);
    for (int tries = 0; count == -ECHANGED && tries < MAX_SUPPLIES; tries++) {
        bool damaged;
        count = read_checked(batch, handle, range, buffer, &damaged);
        int err = count >= 0 && damaged ? supply(batch) : 0;
        count = err ? err : count;
    }
    file_end_mending(handle->file);
    return count == -ECHANGED ? -EDAMAGE : count;
}

/* `range` starts with a segment. Returns the count, all of which is right. */
static ssize_t read_right(struct handle *handle, struct range range, uint8_t *buffer)
{
    struct batch batch;
    bool damaged;
    ssize_t count = read_checked(&batch, handle, range, buffer, &damaged);

    if (count >= 0 && damaged)
        count = -EDAMAGE;
    if (count == -EDAMAGE && home_heal_mode(handle->content->home) != HEAL_NO)
        count = read_healing(&batch, handle, range, buffer);
    return count;
}

static ssize_t read_as_it_is(struct handle *handle, struct range range, uint8_t *buffer)
{
    if (file_has_record(handle->file)) /* the kernel must not keep these for a stricter rule */
        node_set_seen(handle->node, 0);
    file_begin_reading(handle->file);
    ssize_t count = disk_read(&handle->backing, buffer, range.end - range.start, range.start);
    file_end_access(handle->file);
    return count;
}

ssize_t handle_read(struct handle *handle, uint64_t offset, size_t length, void *buffer,
                    const void **data)
{
    struct range range = {ROUND_DOWN(offset, handle->segment_size), offset + length};

    if (length > HANDLE_MAX_IO)
        return -EINVAL;

    ssize_t count = file_is_ignored(handle->file) ? -EIGNORED : read_right(handle, range, buffer);
    if (is_let_pass(handle, count)) {
        range.start = ROUND_DOWN(offset, PIPELINE_BUFFER_ALIGN);
        count = read_as_it_is(handle, range, buffer);
    }

    size_t skip = offset - range.start;
    *data = (uint8_t *)buffer + skip;
    return count < 0 ? count : (ssize_t)MIN(length, (size_t)count - MIN(skip, (size_t)count));
}
