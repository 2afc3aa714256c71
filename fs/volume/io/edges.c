#include "fs/volume/io/edges.h"

#include <string.h>

#include "fs/volume/internal.h"

void edge_merge(const struct edit *e, struct edge *edge)
{
    uint64_t start = edge->index * e->segment_size;
    size_t length = MIN(e->segment_size, MAX(e->size, e->range.end) - start);
    uint64_t from = MAX(start, e->range.start), to = MIN(start + length, e->range.end);

    memset(edge->data + edge->length, 0, length - edge->length);
    edge->length = length;
    if (from < to && e->data)
        memcpy(edge->data + (from - start), e->data + (from - e->range.start), to - from);
    else if (from < to)
        memset(edge->data + (from - start), 0, to - from);
}

/* The bytes of the edit that fall in the edge's segment, counted from its start. */
static struct range part_in(const struct edit *e, const struct edge *edge)
{
    uint64_t start = edge->index * e->segment_size;
    uint64_t from = MAX(start, e->range.start), to = MIN(start + e->segment_size, e->range.end);

    return (struct range){from - start, MAX(from, to) - start};
}

bool edge_is_patchable(const struct edit *e, const struct edge *edge)
{
    sum_set sums = e->handle->volume->settings.sums;
    struct range part = part_in(e, edge);

    return e->data && !(sums & ~(edge->recorded.known & SUMS_CRC)) && part.start < part.end &&
           part.end <= edge->length && 2 * (part.end - part.start) < edge->length;
}

struct sums edge_patched_sums(const struct edit *e, const struct edge *edge)
{
    sum_set set = e->handle->volume->settings.sums;
    struct range part = part_in(e, edge);
    uint64_t offset = edge->index * e->segment_size + part.start;
    struct span old_and_new[] = {{edge->data + part.start, part.end - part.start},
                                 {e->data + (offset - e->range.start), part.end - part.start}};
    struct sums sums = edge->recorded.sums;

    pipeline_run(e->handle->pipeline, set, old_and_new, 2);
    for_each_sum(id, set)
        sums.value[id] ^=
            crc_shift(id, old_and_new[0].sums.value[id] ^ old_and_new[1].sums.value[id],
                      edge->length - part.end);
    return sums;
}

/* Whether the edit makes a bad edge match its record again. */
static bool heals(const struct edit *e, struct edge *edge)
{
    struct known_sums merged = {e->handle->volume->settings.sums};
    size_t length = edge->length;

    if (e->truncates)
        return false;
    edge_merge(e, edge);
    merged.sums = sums_compute(merged.known, edge->data, edge->length);

    file_lock(e->file);
    bool readable = e->file->finding.state != STATE_UNREADABLE;
    file_unlock(e->file);
    return readable && edge->length == length && edge->recorded.known &&
           !known_differ(&merged, &edge->recorded);
}

static int load_edge(struct edit *e, uint64_t index)
{
    if (e->edge_count && e->edges[0].index == index)
        return 0;
    if (!e->buffer)
        e->buffer = pipeline_get_buffer(e->handle->pipeline);

    uint8_t *data = e->buffer + e->edge_count * e->segment_size;
    bool damaged;
    ssize_t length = check_segments(e->handle, index * e->segment_size, 1, data, &damaged);
    if (length < 0)
        return (int)length;

    struct edge *edge = &e->edges[e->edge_count++];
    *edge = (struct edge){index, data, (size_t)length};
    file_lock(e->file);
    int err = ledger_get(&e->file->ledger, index, &edge->recorded);
    file_unlock(e->file);
    return err ? err : damaged && !heals(e, edge) ? -EDAMAGE : 0;
}

/* Whether the sums of the file's partial last segment can be extended without reading it. */
static bool tail_extends(const struct edit *e)
{
    sum_set sums = e->handle->volume->settings.sums;
    uint64_t start = ROUND_DOWN(e->size, e->segment_size);

    file_lock(e->file);
    bool extends = !(sums & ~(e->file->ledger.record.tail.known & SUMS_CRC)) &&
                   !ranges_overlap(&e->file->finding.ranges, start, e->size);
    file_unlock(e->file);
    return extends;
}

int edges_load(struct edit *e)
{
    uint64_t start = e->range.start, end = e->range.end;
    int err = 0;

    if (edit_shrinks(e))
        return end % e->segment_size ? load_edge(e, end / e->segment_size) : 0;
    if (start >= e->size)
        return e->size % e->segment_size && !tail_extends(e)
                   ? load_edge(e, e->size / e->segment_size)
                   : 0;
    if (start % e->segment_size)
        err = load_edge(e, start / e->segment_size);
    if (!err && end % e->segment_size && end < e->size)
        err = load_edge(e, end / e->segment_size);
    return err;
}

struct edge *edge_find(struct edit *e, uint64_t index)
{
    for (size_t i = 0; i < e->edge_count; i++)
        if (e->edges[i].index == index)
            return &e->edges[i];
    return NULL;
}
