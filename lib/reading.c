#include "lib/reading.h"

#include "crc/scheduler.h"
#include "crc/xxh3.h"

#define CPU_READ_SIZE (128 * KIB) /* what is read stays in the core's cache until it is summed */

struct reader {
    struct reading *reading;
    struct xxh3_stream *xxh3;
    bool ended;
};

/* A buffer that the GPU may be summing. */
struct slot {
    void *buffer;
    struct span span; /* empty unless it is */
    struct request request;
};

/* Reads the next bytes, and does all but their CRCs. Returns 0 at the end. */
static ssize_t read_next(struct reader *reader, void *buffer, size_t room)
{
    struct reading *r = reader->reading;
    const struct crcfs_range *range = r->range;
    size_t wanted = reader->ended ? 0 : MIN(room, r->length - r->summed);
    ssize_t count = r->offset == CRCFS_HERE
                        ? read_full(range->fd, buffer, wanted)
                        : pread_full(range->fd, buffer, wanted, r->offset + r->summed);

    if (count <= 0)
        return count;
    reader->ended = (size_t)count < wanted;
    r->summed += (uint64_t)count;
    if (reader->xxh3)
        xxh3_add(reader->xxh3, buffer, (size_t)count);
    if (range->tap)
        range->tap(range->tap_context, buffer, (size_t)count);
    return count;
}

static void append_crcs(struct reading *r, const struct sums *next, size_t size)
{
    for_each_sum(id, r->set & SUMS_CRC)
        r->sums.value[id] = crc_combine(id, r->sums.value[id], next->value[id], size);
}

static int sum_here(struct reader *reader)
{
    struct reading *r = reader->reading;
    void *buffer = pipeline_try_buffer(r->engine->pipeline);
    ssize_t count;

    if (!buffer)
        return -ENOMEM;
    while ((count = read_next(reader, buffer, CPU_READ_SIZE)) > 0) {
        struct sums sums = sums_compute(r->set & SUMS_CRC, buffer, (size_t)count);

        append_crcs(r, &sums, (size_t)count);
    }
    pipeline_put_buffer(r->engine->pipeline, buffer);
    r->engine->own_bytes += r->summed;
    return (int)count;
}

static void collect(struct reading *r, struct slot *slot)
{
    if (!slot->span.size)
        return;
    scheduler_collect(pipeline_scheduler(r->engine->pipeline), &slot->request);
    append_crcs(r, &slot->span.sums, slot->span.size);
    slot->span.size = 0;
}

/* The GPU sums one buffer while the other is filled. */
static int sum_on_gpu(struct reader *reader)
{
    struct reading *r = reader->reading;
    struct pipeline *pipeline = r->engine->pipeline;
    struct slot slots[] = {{pipeline_try_buffer(pipeline)}, {pipeline_try_buffer(pipeline)}};
    ssize_t count = slots[0].buffer && slots[1].buffer ? 1 : -ENOMEM;

    for (unsigned turn = 0; count > 0; turn ^= 1) {
        struct slot *slot = &slots[turn];

        count = read_next(reader, slot->buffer, PIPELINE_BUFFER_SIZE);
        if (count > 0) {
            slot->span = (struct span){slot->buffer, (size_t)count};
            scheduler_hand_over(pipeline_scheduler(pipeline), &slot->request, r->set & SUMS_CRC,
                                &slot->span);
        }
        collect(r, &slots[turn ^ 1]);
    }
    for (size_t i = 0; i < ARRAY_SIZE(slots); i++)
        crcfs_put_buffer(r->engine, slots[i].buffer);
    return (int)count;
}

int read_and_sum(struct reading *r, bool on_gpu)
{
    struct reader reader = {r};

    if (r->set & CRCFS_XXH3) {
        reader.xxh3 = xxh3_try_begin();
        if (!reader.xxh3)
            return -ENOMEM;
    }

    int err = on_gpu && r->set & SUMS_CRC ? sum_on_gpu(&reader) : sum_here(&reader);
    if (reader.xxh3)
        r->sums.value[SUM_XXH3] = xxh3_end(reader.xxh3);
    if (!err && r->length != CRCFS_TO_END && r->summed < r->length)
        return -ERANGE;
    return err;
}
