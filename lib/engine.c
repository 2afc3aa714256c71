/* Opening and closing an engine, and what can be asked of one. */
#include "lib/engine.h"

#include <string.h>

#include "gpu/gpu.h"
#include "gpu/guest.h"
#include "lib/mapping.h"

#define KNOWN_FLAGS ((uint64_t)CRCFS_START_GPU | CRCFS_MAP_FILES)
#define FIRST_OPTIONS_SIZE (offsetof(struct crcfs_options, log_context) + sizeof(void *))
#define MAX_OPTIONS_SIZE 4096

_Static_assert(CRCFS_CRC32 == SUM_BIT(SUM_CRC32) && CRCFS_CRC32C == SUM_BIT(SUM_CRC32C) &&
                   CRCFS_CRC64NVME == SUM_BIT(SUM_CRC64NVME) && CRCFS_XXH3 == SUM_BIT(SUM_XXH3),
               "the public sums are a sum_set");
_Static_assert(CRCFS_AUTO == ENGINE_AUTO && CRCFS_CPU == ENGINE_CPU && CRCFS_GPU == ENGINE_GPU,
               "the public kinds are the pipeline's");
_Static_assert(CRCFS_BUFFER_SIZE == PIPELINE_BUFFER_SIZE, "the buffers are the pipeline's");

struct error *last_error(void)
{
    static _Thread_local struct error error;

    return &error;
}

const char *crcfs_error(void)
{
    return last_error()->text;
}

int check_batch(const struct crcfs_engine *engine, unsigned sums, const void *items, size_t count,
                const uint64_t *values)
{
    if (!engine)
        return refuse(-EINVAL, "the engine is NULL");
    if (sums & ~SUMS_ALL)
        return refuse(-EINVAL, "%#x holds a sum that this libcrcfs does not have", sums);
    if (count && (!items || (sums && !values)))
        return refuse(-EINVAL, "the batch or its values are NULL");
    return 0;
}

void put_values(uint64_t *values, size_t index, sum_set set, const struct sums *sums)
{
    index *= (size_t)__builtin_popcount(set);
    for_each_sum(id, set)
        values[index++] = sums->value[id];
}

/* A program that was built with a later header works, unless it has set a later member. */
static int read_options(const struct crcfs_options *given, struct crcfs_options *options)
{
    if (given->size < FIRST_OPTIONS_SIZE || given->size > MAX_OPTIONS_SIZE)
        return refuse(-EINVAL, "options.size must be sizeof(struct crcfs_options)");
    if (given->size > sizeof(*given) &&
        !all_zeros((const uint8_t *)(given + 1), given->size - sizeof(*given)))
        return refuse(-EINVAL, "an option is set that this libcrcfs does not have");
    memcpy(options, given, MIN(given->size, sizeof(*options)));

    if (options->kind > CRCFS_GPU)
        return refuse(-EINVAL, "options.kind is not CRCFS_AUTO, CRCFS_CPU or CRCFS_GPU");
    if (options->threads > PIPELINE_MAX_THREADS)
        return refuse(-EINVAL, "options.threads is over %d", PIPELINE_MAX_THREADS);
    if (options->flags & ~KNOWN_FLAGS)
        return refuse(-EINVAL, "options.flags holds one that this libcrcfs does not have");
    if (options->kind == CRCFS_CPU && options->flags & CRCFS_START_GPU)
        return refuse(-EINVAL, "CRCFS_START_GPU cannot go with CRCFS_CPU");
    return 0;
}

static int open_engine(struct crcfs_options options, struct crcfs_engine **out)
{
    struct crcfs_engine *engine = calloc(1, sizeof(*engine));

    if (!engine)
        return refuse(-ENOMEM, "out of memory");
    engine->kind = (enum engine)options.kind;
    engine->threads = options.threads ? options.threads : pipeline_default_threads();
    engine->maps_files = options.flags & CRCFS_MAP_FILES && mapping_prepare();
    pthread_mutex_init(&engine->lock, NULL);

    struct pipeline_config config = {engine->kind, engine->threads, gpu_driver()};
    int err = pipeline_open_reporting(&config, (struct reporter){options.log, options.log_context},
                                      &engine->pipeline, last_error());
    if (!err && options.flags & CRCFS_START_GPU)
        err = pipeline_start_gpu(engine->pipeline, last_error());
    if (err)
        crcfs_close(engine);
    else
        *out = engine;
    return err;
}

int crcfs_open(const struct crcfs_options *options, struct crcfs_engine **engine)
{
    struct crcfs_options known = {0};

    if (!engine)
        return refuse(-EINVAL, "the place for the engine is NULL");
    *engine = NULL;

    int err = options ? read_options(options, &known) : 0;
    return err ? err : open_engine(known, engine);
}

void crcfs_close(struct crcfs_engine *engine)
{
    if (!engine)
        return;
    guest_close(engine->guest);
    pipeline_close(engine->pipeline);
    pthread_mutex_destroy(&engine->lock);
    free(engine);
}

int crcfs_count(struct crcfs_engine *engine, unsigned counter, uint64_t *total)
{
    if (!engine || !total)
        return refuse(-EINVAL, "the engine or the place for the total is NULL");

    struct pipeline_stats stats = pipeline_stats(engine->pipeline);
    uint64_t totals[] = {[CRCFS_CPU_BYTES] = stats.cpu_bytes + engine->own_bytes,
                         [CRCFS_GPU_BYTES] = stats.gpu_bytes,
                         [CRCFS_GPU_ERRORS] = stats.gpu_errors};

    if (counter >= ARRAY_SIZE(totals))
        return refuse(-EINVAL, "this libcrcfs has no counter %u", counter);
    *total = totals[counter];
    return 0;
}

int crcfs_get_buffer(struct crcfs_engine *engine, void **buffer)
{
    if (!engine || !buffer)
        return refuse(-EINVAL, "the engine or the place for the buffer is NULL");
    *buffer = pipeline_try_buffer(engine->pipeline);
    return *buffer ? 0 : refuse(-ENOMEM, "out of memory");
}

void crcfs_put_buffer(struct crcfs_engine *engine, void *buffer)
{
    if (engine && buffer)
        pipeline_put_buffer(engine->pipeline, buffer);
}
