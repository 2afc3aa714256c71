/* Batches of spans, in the host's memory or the device's. */
#include "crc/xxh3.h"
#include "gpu/guest.h"
#include "lib/engine.h"

#define FEW_SPANS 32 /* these need no allocation */

static int sum_spans(struct crcfs_engine *engine, sum_set set, const struct crcfs_span *given,
                     struct span *spans, size_t count, uint64_t *values)
{
    uint64_t bytes = 0;

    for (size_t i = 0; i < count; i++) {
        if (!given[i].data && given[i].size)
            return refuse(-EINVAL, "the data of span %zu is NULL", i);
        spans[i].data = given[i].size ? given[i].data : "";
        spans[i].size = given[i].size;
        bytes += given[i].size;
    }
    pipeline_run(engine->pipeline, set & SUMS_CRC, spans, count);
    for (size_t i = 0; i < count; i++) {
        if (set & CRCFS_XXH3)
            spans[i].sums.value[SUM_XXH3] = xxh3_compute(spans[i].data, spans[i].size);
        put_values(values, i, set, &spans[i].sums);
    }
    if (set == CRCFS_XXH3)
        engine->own_bytes += bytes;
    return 0;
}

int crcfs_sum(struct crcfs_engine *engine, unsigned sums, const struct crcfs_span *spans,
              size_t count, uint64_t *values)
{
    struct span few[FEW_SPANS];
    int err = check_batch(engine, sums, spans, count, values);

    if (err || count == 0)
        return err;
    if (count <= FEW_SPANS)
        return sum_spans(engine, sums, spans, few, count, values);

    AUTO_FREE struct span *many = reallocarray(NULL, count, sizeof(*many));
    return many ? sum_spans(engine, sums, spans, many, count, values)
                : refuse(-ENOMEM, "out of memory for %zu spans", count);
}

int crcfs_sum_device(struct crcfs_engine *engine, unsigned sums, const struct crcfs_span *spans,
                     size_t count, uint64_t *values, void *stream)
{
    int err = check_batch(engine, sums, spans, count, values);

    if (err)
        return err;
    if (sums & CRCFS_XXH3)
        return refuse(-EINVAL, "XXH3 cannot run on a GPU");
    if (count > GUEST_MAX_SPANS)
        return refuse(-EINVAL, "a batch on the device has at most %d spans", GUEST_MAX_SPANS);
    if (((uintptr_t)spans | (uintptr_t)values) % sizeof(uint64_t))
        return refuse(-EINVAL, "the spans and the values must be aligned to 8 bytes");
    if (count == 0 || sums == 0)
        return 0;

    pthread_mutex_lock(&engine->lock);
    if (!engine->guest)
        err = guest_open(&engine->guest, last_error());
    pthread_mutex_unlock(&engine->lock);

    struct guest_batch batch = {sums, spans, count, values};
    return err ? err : guest_run(engine->guest, &batch, stream, last_error());
}
