#include "crc/offload.h"

#include <errno.h>
#include <string.h>

#define TIMING_ROUNDS 5
#define TIMING_SPAN (64 * KIB)

int64_t offload_run(const struct offload *offload, unsigned stream, struct lane_batch *batch,
                    struct error *error)
{
    int result = pool_pin(offload->pool, offload->driver, offload->lane, error);

    if (result < 0)
        return result;
    for (size_t i = 0; i < batch->count; i++)
        batch->pinned[i] = pool_is_pinned(offload->pool, &batch->spans[i]);

    int64_t start = monotonic_ns();
    result = offload->driver->run(offload->lane, stream, batch, error);
    return result < 0 ? result : monotonic_ns() - start;
}

void offload_noise(uint64_t *words, size_t size)
{
    uint64_t state = 1;

    for (size_t i = 0; i < size / sizeof(*words); i++) {
        state = state * 6364136223846793005ULL + 1;
        words[i] = state ^ state >> 32;
    }
}

/* Each of a kernel's loops, on every stream, pinned and not, at the lengths where they turn. */
static int test_answers(const struct offload *offload, struct lane_batch *batch, const char *noise,
                        struct error *error)
{
    static const size_t sizes[] = {65536, 1, 15, 16, 33, 511, 512, 529, 4096, 4625, 200003};
    static const sum_set sets[LANE_STREAMS] = {SUMS_CRC, SUMS_CRC & ~SUM_BIT(SUM_CRC32C),
                                               SUMS_CRC & ~SUM_BIT(SUM_CRC32)};

    for (unsigned stream = 0; stream < LANE_STREAMS; stream++) {
        batch->set = sets[stream];
        batch->count = 0;
        for (size_t i = 0; i < ARRAY_SIZE(sizes); noise += sizes[i++])
            batch->spans[batch->count++] = (struct span){noise, sizes[i]};
        batch->spans[batch->count++] = (struct span){"123456789", 9};

        int64_t result = offload_run(offload, stream, batch, error);
        if (result < 0)
            return (int)result;
        for (const struct span *span = batch->spans; span < batch->spans + batch->count; span++) {
            struct sums right = sums_compute(batch->set, span->data, span->size);
            if (memcmp(&right, &span->sums, sizeof(right)) != 0)
                return fail(error, -EIO, "it gave a wrong sum for %zu known bytes", span->size);
        }
    }
    return 0;
}

static int64_t best_time(const struct offload *offload, struct lane_batch *batch,
                         struct error *error)
{
    int64_t best = INT64_MAX;

    for (int round = 0; round < TIMING_ROUNDS && best >= 0; round++) {
        int64_t ns = offload_run(offload, 0, batch, error);
        best = MIN(best, ns);
    }
    return best;
}

static int measure(const struct offload *offload, struct lane_batch *batch, const char *noise,
                   struct gpu_costs *costs, struct error *error)
{
    batch->set = SUM_BIT(SUM_CRC32);
    for (size_t i = 0; i < PIPELINE_BUFFER_SIZE / TIMING_SPAN; i++)
        batch->spans[i] = (struct span){noise + i * TIMING_SPAN, TIMING_SPAN};

    batch->count = 1;
    int64_t trip_ns = best_time(offload, batch, error);
    if (trip_ns < 0)
        return (int)trip_ns;
    batch->count = PIPELINE_BUFFER_SIZE / TIMING_SPAN;
    int64_t full_ns = best_time(offload, batch, error);
    if (full_ns < 0)
        return (int)full_ns;

    costs->trip_ns = (double)trip_ns;
    costs->byte_ns = (double)MAX(full_ns - trip_ns, full_ns / 4 + 1) / PIPELINE_BUFFER_SIZE;
    return 0;
}

static int try_lane(const struct offload *offload, struct lane_batch *batch, void *noise,
                    struct gpu_costs *costs, struct error *error)
{
    offload_noise(noise, PIPELINE_BUFFER_SIZE);

    int result = test_answers(offload, batch, noise, error);
    return result < 0 ? result : measure(offload, batch, noise, costs, error);
}

int offload_open(struct offload *offload, struct gpu_costs *costs, struct error *error)
{
    int result = offload->driver->open(&offload->lane, error);

    if (result < 0)
        return result;
    struct lane_batch *batch = calloc(1, sizeof(*batch));
    void *noise = pool_get(offload->pool);

    if (batch && noise)
        result = try_lane(offload, batch, noise, costs, error);
    else
        result = fail(error, -ENOMEM, "out of memory");
    if (result < 0)
        offload_close(offload);
    pool_put(offload->pool, noise);
    free(batch);
    return result;
}

void offload_close(struct offload *offload)
{
    if (offload->lane)
        offload->driver->close(offload->lane);
    offload->lane = NULL;
}
