/* What an edit makes of each segment, from the caller's bytes and those of its edges. */
#include <string.h>

#include "fs/volume/content/edit.h"

/* The bytes of a segment after the edit, and those of them that the edit gives. */
static struct range segment_after(const struct edit *e, uint64_t index)
{
    uint64_t start = index * e->handle->segment_size;

    return (struct range){start, MAX(start, MIN(start + e->handle->segment_size, e->new_size))};
}

static struct range part_in(const struct edit *e, struct range segment)
{
    return (struct range){MIN(MAX(e->range.start, segment.start), segment.end),
                          MIN(MAX(e->range.end, segment.start), segment.end)};
}

const struct edge *edit_find_edge(const struct edit *e, uint64_t index)
{
    for (size_t i = 0; i < e->edge_count; i++)
        if (e->edges[i].index == index)
            return &e->edges[i];
    return NULL;
}

/* Appends `length` bytes: the `available` ones at `data`, and then zeros. */
static void append(struct known_sums *sums, const uint8_t *data, size_t available, size_t length)
{
    available = MIN(available, length);
    if (available)
        known_append(sums,
                     &(struct known_sums){sums->known, sums_compute(sums->known, data, available)},
                     available);
    known_extend(sums, length - available);
}

/* The CRCs that a segment will have. It must be an edge if it keeps any old bytes. */
static struct known_sums sums_after(const struct edit *e, uint64_t index, sum_set wanted)
{
    const struct edge *edge = edit_find_edge(e, index);
    struct range segment = segment_after(e, index), part = part_in(e, segment);
    struct known_sums sums = {wanted & SUMS_CRC};
    size_t given = part.end - part.start, kept_from = part.end - segment.start;

    append(&sums, edge ? edge->data : NULL, edge ? edge->length : 0, part.start - segment.start);
    append(&sums, e->data && given ? e->data + (part.start - e->range.start) : NULL,
           e->data ? given : 0, given);
    append(&sums, edge ? edge->data + kept_from : NULL,
           edge ? edge->length - MIN(edge->length, kept_from) : 0, segment.end - part.end);
    return sums;
}

/* Whether the edit makes a bad edge match its record again. */
static bool restores(const struct edit *e, const struct edge *edge)
{
    struct range segment = segment_after(e, edge->index);
    struct known_sums after = sums_after(e, edge->index, edge->recorded.known);

    return !e->truncates && segment.end - segment.start == edge->length && after.known &&
           !known_differ(&after, &edge->recorded) &&
           file_view(e->handle->file).condition.finding != STATE_UNREADABLE;
}

static bool stays_bad(const struct edit *e, const struct edge *edge)
{
    return edge->damaged && !restores(e, edge);
}

static bool is_cut(const struct edit *e, uint64_t index)
{
    uint64_t end = (index + 1) * e->handle->segment_size;

    return e->new_size < MIN(end, e->old_size);
}

static int load_edge(struct edit *e, uint64_t offset)
{
    struct handle *handle = e->handle;
    uint64_t index = offset / handle->segment_size;
    struct segment segment;
    bool damaged;

    if ((offset % handle->segment_size == 0 && !(e->may_keep_any && offset == e->range.start)) ||
        edit_find_edge(e, index))
        return 0;
    if (!e->buffer)
        e->buffer = pipeline_get_buffer(handle->pipeline);

    uint8_t *data = e->buffer + e->edge_count * handle->segment_size;
    ssize_t length = check_segments(handle, index * handle->segment_size, 1, data, &damaged);
    if (length == -EIGNORED && e->insists) {
        length = 0;
        damaged = true;
    }

    int err = length < 0 ? (int)length : file_get_segments(handle->file, index, 1, &segment);
    if (err)
        return err;

    struct edge *edge = &e->edges[e->edge_count++];
    *edge = (struct edge){index, data, (size_t)length, segment.sums, damaged};
    if (!stays_bad(e, edge))
        return 0;
    e->leaves_damage = e->insists && !is_cut(e, index);
    if (e->leaves_damage)
        return 0;
    e->obstacle = (struct range){index * handle->segment_size, (index + 1) * handle->segment_size};
    return -EDAMAGE;
}

/* The sums of a good partial last segment are extended without reading it. */
static int load_tail(struct edit *e)
{
    struct handle *handle = e->handle;
    struct segment tail;

    if (e->old_size % handle->segment_size == 0)
        return 0;

    int err = file_get_segments(handle->file, e->old_size / handle->segment_size, 1, &tail);
    if (err || (!tail.bad && !(handle->sums & ~(tail.sums.known & SUMS_CRC))))
        return err;
    return load_edge(e, e->old_size);
}

int edit_load_edges(struct edit *e)
{
    e->edge_count = 0;
    if (e->range.start >= e->old_size)
        return load_tail(e);

    int err = load_edge(e, e->range.start);
    return err || e->range.end >= e->old_size ? err : load_edge(e, e->range.end);
}

static void foresee_segment(const struct edit *e, uint64_t index, struct outcome *outcome)
{
    struct known_sums sums = sums_after(e, index, SUM_BIT(OUTCOME_SUM));

    outcome->segments[outcome->count++] = (struct foreseen){index, sums.sums.value[OUTCOME_SUM]};
}

void edit_foresee(const struct edit *e, struct outcome *outcome)
{
    uint32_t segment_size = e->handle->segment_size;
    uint64_t end = e->data ? MIN(e->range.end, e->old_size) : 0;

    outcome->size = e->new_size;
    outcome->zeros = e->data ? (struct range){0} : e->range;
    outcome->count = 0;
    for (size_t i = 0; i < e->edge_count; i++)
        if (!stays_bad(e, &e->edges[i]))
            foresee_segment(e, e->edges[i].index, outcome);
    for (uint64_t at = ROUND_UP(e->range.start, segment_size); at < end; at += segment_size)
        if (!edit_find_edge(e, at / segment_size))
            foresee_segment(e, at / segment_size, outcome);
}

/* A CRC is linear, so a small change to an edge needs no second pass over the rest of it. */
static bool patch_sums(const struct edit *e, const struct edge *edge, struct piece *piece)
{
    sum_set set = e->handle->sums;
    struct range segment = piece->range, part = part_in(e, segment);
    size_t length = part.end - part.start;

    if (!e->data || set & ~(edge->recorded.known & SUMS_CRC) || !length ||
        segment.end - segment.start != edge->length || 2 * length >= edge->length)
        return false;

    struct span old_and_new[] = {{edge->data + (part.start - segment.start), length},
                                 {e->data + (part.start - e->range.start), length}};
    pipeline_run(e->handle->pipeline, set, old_and_new, 2);
    piece->sums = (struct known_sums){set, edge->recorded.sums};
    for_each_sum(id, set)
        piece->sums.sums.value[id] ^=
            crc_shift(id, old_and_new[0].sums.value[id] ^ old_and_new[1].sums.value[id],
                      segment.end - part.end);
    return true;
}

/* Puts the edit's bytes into an edge, and zeros between them and its old end. */
static struct span merge(const struct edit *e, struct edge *edge, struct range segment)
{
    struct range part = part_in(e, segment);
    uint8_t *place = edge->data + (part.start - segment.start);
    size_t length = segment.end - segment.start;

    if (length > edge->length)
        memset(edge->data + edge->length, 0, length - edge->length);
    if (e->data && part.start < part.end)
        memcpy(place, e->data + (part.start - e->range.start), part.end - part.start);
    else
        memset(place, 0, part.end - part.start);
    return (struct span){edge->data, length};
}

/* False unless the edit gives a bad edge bytes past the file's old end. */
static bool sum_appended(const struct edit *e, const struct edge *edge, struct piece *piece)
{
    struct range part = part_in(e, segment_after(e, edge->index));

    part.start = MAX(part.start, e->old_size);
    if (!e->data || part.start >= part.end)
        return false;
    *piece = (struct piece){part, {e->handle->sums & SUMS_CRC}, .stays_bad = true};
    append(&piece->sums, e->data + (part.start - e->range.start), part.end - part.start,
           part.end - part.start);
    return true;
}

size_t edit_sum_pieces(struct edit *e, struct piece pieces[static MAX_SEGMENTS])
{
    struct handle *handle = e->handle;
    struct span spans[MAX_SEGMENTS];
    struct piece ready[ARRAY_SIZE(e->edges)];
    size_t count = 0, ready_count = 0;

    for (struct edge *edge = e->edges; edge < e->edges + e->edge_count; edge++) {
        struct piece piece = {segment_after(e, edge->index), edge->recorded};
        if (stays_bad(e, edge)) { /* the write insisted, or was cut short */
            ready_count += sum_appended(e, edge, &ready[ready_count]);
            continue;
        }
        if (edge->damaged || patch_sums(e, edge, &piece)) {
            ready[ready_count++] = piece;
        } else {
            spans[count] = merge(e, edge, piece.range);
            pieces[count++] = piece;
        }
    }
    for (uint64_t at = e->range.start, next; e->data && at < e->range.end; at = next) {
        next = MIN(ROUND_UP(at + 1, handle->segment_size), e->range.end);
        if (edit_find_edge(e, at / handle->segment_size))
            continue;
        spans[count] = (struct span){e->data + (at - e->range.start), next - at};
        pieces[count++] = (struct piece){{at, next}};
    }

    pipeline_run(handle->pipeline, handle->sums, spans, count);
    for (size_t i = 0; i < count; i++)
        pieces[i].sums = (struct known_sums){handle->sums, spans[i].sums};
    memcpy(pieces + count, ready, ready_count * sizeof(*ready));
    return count + ready_count;
}
