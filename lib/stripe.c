#include "lib/stripe.h"

#include <time.h>

#include "crc/scheduler.h"
#include "lib/mapping.h"

enum way stripe_choose_way(struct crcfs_engine *engine, bool may_map)
{
    unsigned open = WAY_BIT(WAY_READ) | (may_map && engine->maps_files ? WAY_BIT(WAY_MAP) : 0);

    if (scheduler_has_gpu(pipeline_scheduler(engine->pipeline))) {
        if (engine->kind == ENGINE_GPU)
            return WAY_GPU;
        open |= WAY_BIT(WAY_GPU);
    }
    pthread_mutex_lock(&engine->lock);
    enum way way = steering_choose(&engine->steering, open);
    pthread_mutex_unlock(&engine->lock);
    return way;
}

static bool sum_mapped(struct reading *stripe)
{
    struct sums sums;

    if (!mapping_sum(stripe->range->fd, stripe->offset, stripe->length, stripe->set, &sums))
        return false;
    stripe->sums = sums;
    stripe->engine->own_bytes += stripe->length;
    return true;
}

int stripe_sum(struct reading *stripe, enum way way)
{
    struct crcfs_engine *engine = stripe->engine;
    int64_t start = monotonic_ns(), cpu_start = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    int err = 0;

    /* A stripe that could not be mapped counts against mapping, by the time that it takes. */
    if (way != WAY_MAP || !sum_mapped(stripe))
        err = read_and_sum(stripe, way == WAY_GPU);

    /* A file's short last stripe says little. */
    if (!err && stripe->length >= way_stripe(WAY_READ) / 2) {
        int64_t ns = monotonic_ns() - start;

        pthread_mutex_lock(&engine->lock);
        steering_observe(&engine->steering, way, stripe->length, ns);
        pthread_mutex_unlock(&engine->lock);
    }
    if (engine->readers >= engine->threads)
        scheduler_note_crowding(pipeline_scheduler(engine->pipeline),
                                clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_start);
    return err;
}
