#include "fs/volume/content/reconcile.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "fs/volume/content/inside.h"

char *outcome_encode(const struct outcome *outcome)
{
    char *text = xcalloc(3 + 2 * outcome->count, sizeof("ffffffffffffffff "));
    char *end = text + sprintf(text, "%" PRIx64 " %" PRIx64 " %" PRIx64, outcome->size,
                               outcome->zeros.start, outcome->zeros.end);

    for (size_t i = 0; i < outcome->count; i++)
        end += sprintf(end, " %" PRIx64 " %" PRIx64, outcome->segments[i].index,
                       outcome->segments[i].sum);
    return text;
}

void outcome_decode(const char *text, struct outcome *outcome)
{
    char *rest;

    outcome->size = strtoull(text, &rest, 16);
    outcome->zeros.start = strtoull(rest, &rest, 16);
    outcome->zeros.end = strtoull(rest, &rest, 16);
    for (outcome->count = 0; *rest && outcome->count < ARRAY_SIZE(outcome->segments);) {
        struct foreseen *segment = &outcome->segments[outcome->count++];
        segment->index = strtoull(rest, &rest, 16);
        segment->sum = strtoull(rest, &rest, 16);
    }
}

struct reconciling {
    struct handle *handle;
    const struct outcome *outcome;
    enum warrant otherwise; /* for what does not match that */
};

static bool was_foreseen(const struct outcome *outcome, uint64_t index, struct range bytes,
                         const uint8_t *data)
{
    size_t length = bytes.end - bytes.start;

    for (size_t i = 0; outcome && i < outcome->count; i++)
        if (outcome->segments[i].index == index)
            return outcome->segments[i].sum ==
                   sums_compute(SUM_BIT(OUTCOME_SUM), data, length).value[OUTCOME_SUM];
    return outcome && bytes.start >= outcome->zeros.start && bytes.end <= outcome->zeros.end &&
           all_zeros(data, length);
}

/* Segments that cannot be read become unknown, if they were in flight. */
static int take_data(const struct reconciling *r, struct range slice, uint8_t *buffer)
{
    struct handle *handle = r->handle;
    size_t length = slice.end - slice.start, count = DIV_ROUND_UP(length, handle->segment_size);
    bool readable =
        disk_read_uncached(&handle->backing, buffer, length, slice.start) == (ssize_t)length;
    struct span spans[MAX_SEGMENTS];
    int err = 0;

    for (size_t i = 0, at = 0; i < count; i++, at += handle->segment_size)
        spans[i] = (struct span){buffer + at, MIN(handle->segment_size, length - at)};
    pipeline_run(handle->pipeline, handle->sums, spans, readable ? count : 0);

    for (size_t i = 0; i < count && !err; i++) {
        uint64_t start = slice.start + i * handle->segment_size,
                 index = start / handle->segment_size;
        struct known_sums sums = {readable ? handle->sums : 0, spans[i].sums};
        bool own =
            readable && was_foreseen(r->outcome, index,
                                     (struct range){start, start + spans[i].size}, spans[i].data);
        err = file_resum(handle->file, index, index + 1, &sums, own ? WARRANT_OWN : r->otherwise);
    }
    return err;
}

/* Some stores keep written zeros as a hole. */
static int take_hole(const struct reconciling *r, struct range hole)
{
    const struct outcome *outcome = r->outcome;
    struct file *file = r->handle->file;
    uint32_t segment_size = r->handle->segment_size;
    uint64_t from = hole.start / segment_size, to = DIV_ROUND_UP(hole.end, segment_size);
    int err = file_resum(file, from, to, NULL, r->otherwise);

    if (err || !outcome)
        return err;

    uint64_t own_from = MAX(from, DIV_ROUND_UP(outcome->zeros.start, segment_size));
    uint64_t own_to = outcome->zeros.end >= hole.end ? to : outcome->zeros.end / segment_size;
    if (own_from < own_to)
        err = file_resum(file, own_from, own_to, NULL, WARRANT_OWN);
    for (const struct foreseen *s = outcome->segments;
         s < outcome->segments + outcome->count && !err; s++)
        if (s->index >= from && s->index < to &&
            s->sum == crc_extend_zeros(OUTCOME_SUM, 0,
                                       MIN(segment_size, hole.end - s->index * segment_size)))
            err = file_resum(file, s->index, s->index + 1, NULL, WARRANT_OWN);
    return err;
}

/* Both ends are those of segments. */
static int take_run(const struct reconciling *r, struct range run, uint64_t disk_size)
{
    struct handle *handle = r->handle;
    uint8_t *buffer = pipeline_get_buffer(handle->pipeline);
    int err = 0;

    for (uint64_t at = run.start, next; at < run.end && !err; at = next) {
        uint64_t data = disk_next_data(handle->backing.fd, at, disk_size);
        next = data >= run.end ? run.end : ROUND_DOWN(data, handle->segment_size);
        if (next > at) {
            err = take_hole(r, (struct range){at, next});
        } else {
            next = MIN(at + HANDLE_MAX_IO, run.end);
            err = take_data(r, (struct range){at, next}, buffer);
        }
    }
    pipeline_put_buffer(handle->pipeline, buffer);
    return err;
}

int reconcile(struct handle *handle, struct range range, const struct outcome *outcome,
              bool in_flight)
{
    struct reconciling r = {handle, outcome, in_flight ? WARRANT_IN_FLIGHT : WARRANT_NONE};
    struct inode inode;
    int err = handle_stat(handle, &inode);

    if (err)
        return err;

    uint64_t disk_size = (uint64_t)inode.st.st_size;
    range.start = ROUND_DOWN(range.start, handle->segment_size);
    err = file_resum_size(handle->file, disk_size,
                          range.end != TO_THE_END || disk_size < range.start ? WARRANT_NONE
                          : outcome && outcome->size == disk_size            ? WARRANT_OWN
                                                                             : r.otherwise);

    uint64_t size = file_size(handle->file);
    uint64_t end = size <= disk_size ? size : ROUND_DOWN(disk_size, handle->segment_size);
    range.end = range.end < end ? MIN(end, ROUND_UP(range.end, handle->segment_size)) : end;
    if (!err)
        err = take_run(&r, range, disk_size);
    return err ? err : file_resum_end(handle->file);
}
