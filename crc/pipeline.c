#include "crc/pipeline.h"

#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "crc/scheduler.h"

/* A batch up to this size is summed in about the time that it takes to sleep and be woken. */
#define SMALL_BATCH (512 * KIB)

struct pipeline {
    enum engine engine;
    struct pool *pool;
    struct scheduler *scheduler;
    _Atomic uint64_t unscheduled_bytes;
    struct hash_times *times;
    atomic_uint comparisons;
    atomic_int spare_cores;
};

static const char *const engine_names[] = {"auto", "cpu", "gpu"};

const char *engine_name(enum engine engine)
{
    return engine_names[engine];
}

bool engine_find(const char *name, enum engine *engine)
{
    for (size_t i = 0; i < ARRAY_SIZE(engine_names); i++) {
        if (strcmp(name, engine_names[i]) == 0) {
            *engine = (enum engine)i;
            return true;
        }
    }
    return false;
}

unsigned pipeline_default_threads(void)
{
    cpu_set_t allowed;
    long cores = sched_getaffinity(0, sizeof(allowed), &allowed) == 0
                     ? CPU_COUNT(&allowed)
                     : sysconf(_SC_NPROCESSORS_ONLN);

    return (unsigned)MIN(MAX(cores, 1), PIPELINE_MAX_THREADS);
}

int pipeline_start_gpu(struct pipeline *pipeline, struct error *error)
{
    struct error cause;
    int result = scheduler_start_gpu(pipeline->scheduler, &cause);

    return result < 0 ? fail(error, result, "cannot use the GPU: %s", cause.text) : 0;
}

int pipeline_open_reporting(const struct pipeline_config *config, struct reporter reporter,
                            struct pipeline **out, struct error *error)
{
    struct pipeline *pipeline = calloc(1, sizeof(*pipeline));
    struct error cause;

    if (!pipeline)
        return fail(error, -ENOMEM, "out of memory");
    pipeline->engine = config->engine;
    pipeline->times = config->times;
    pipeline->spare_cores =
        (int)(config->threads ? config->threads : pipeline_default_threads()) - 1;
    pipeline->pool = pool_new();
    pipeline->scheduler = pipeline->pool ? scheduler_new(config, reporter, pipeline->pool) : NULL;
    if (!pipeline->scheduler) {
        pipeline_close(pipeline);
        return fail(error, -ENOMEM, "out of memory");
    }

    int result = config->engine == ENGINE_GPU ? pipeline_start_gpu(pipeline, &cause) : 0;
    if (result < 0) {
        pipeline_close(pipeline);
        return fail(error, result, "%s; the engine cpu needs none", cause.text);
    }
    *out = pipeline;
    return 0;
}

static void report_to_log(void *context, const char *text)
{
    (void)context;
    log_error("%s", text);
}

int pipeline_open(const struct pipeline_config *config, struct pipeline **out, struct error *error)
{
    return pipeline_open_reporting(config, (struct reporter){report_to_log}, out, error);
}

void pipeline_close(struct pipeline *pipeline)
{
    if (!pipeline)
        return;
    scheduler_free(pipeline->scheduler);
    pool_free(pipeline->pool);
    free(pipeline);
}

static void add(_Atomic uint64_t *counter, uint64_t amount)
{
    atomic_fetch_add_explicit(counter, amount, memory_order_relaxed);
}

struct batch {
    struct span *spans;
    size_t count;
    uint64_t bytes;
};

/* `set` is CRCs, or XXH3 alone. Leaves the spans' other sums as they are. */
static void dispatch(struct pipeline *pipeline, sum_set set, const struct batch *batch,
                     bool counted)
{
    if (set & SUMS_CRC && (batch->bytes > SMALL_BATCH || pipeline->engine == ENGINE_GPU)) {
        scheduler_run(pipeline->scheduler, set, batch->spans, batch->count, counted);
        return;
    }
    for (struct span *span = batch->spans; span < batch->spans + batch->count; span++) {
        struct sums sums = sums_compute(set, span->data, span->size);
        for_each_sum(id, SUMS_ALL)
            span->sums.value[id] |= sums.value[id];
    }
    if (counted)
        add(&pipeline->unscheduled_bytes, batch->bytes);
}

/* The first hash pays for the cache misses, so they take turns at being first. */
static void run_and_time_each(struct pipeline *pipeline, sum_set set, const struct batch *batch)
{
    enum sum_id members[SUM_COUNT];
    unsigned count = 0, turn = pipeline->comparisons++;

    for_each_sum(id, set)
        members[count++] = id;
    for (unsigned i = 0; i < count; i++) {
        enum sum_id id = members[(turn % count + i) % count];
        int64_t start = monotonic_ns();

        dispatch(pipeline, SUM_BIT(id), batch, id == members[0]);
        if (pipeline->times) {
            add(&pipeline->times->ns[id], (uint64_t)(monotonic_ns() - start));
            add(&pipeline->times->bytes[id], batch->bytes);
        }
    }
}

void pipeline_run(struct pipeline *pipeline, sum_set set, struct span *spans, size_t count)
{
    struct batch batch = {spans, count};

    if (count == 0)
        return;
    for (size_t i = 0; i < count; i++) {
        spans[i].sums = (struct sums){0};
        batch.bytes += spans[i].size;
    }
    if (set & SUM_BIT(SUM_XXH3))
        run_and_time_each(pipeline, set, &batch);
    else if (set)
        dispatch(pipeline, set, &batch, true);
}

struct scheduler *pipeline_scheduler(struct pipeline *pipeline)
{
    return pipeline->scheduler;
}

void *pipeline_try_buffer(struct pipeline *pipeline)
{
    return pool_get(pipeline->pool);
}

void *pipeline_get_buffer(struct pipeline *pipeline)
{
    void *buffer = pipeline_try_buffer(pipeline);

    if (!buffer) {
        log_error("out of memory");
        abort();
    }
    return buffer;
}

void pipeline_put_buffer(struct pipeline *pipeline, void *buffer)
{
    pool_put(pipeline->pool, buffer);
}

bool pipeline_borrow_core(struct pipeline *pipeline)
{
    bool granted = pipeline->spare_cores-- > 0;

    if (!granted)
        pipeline_return_core(pipeline);
    return granted;
}

void pipeline_return_core(struct pipeline *pipeline)
{
    pipeline->spare_cores++;
}

struct pipeline_stats pipeline_stats(struct pipeline *pipeline)
{
    struct pipeline_stats stats = scheduler_stats(pipeline->scheduler);

    stats.cpu_bytes += pipeline->unscheduled_bytes;
    return stats;
}
