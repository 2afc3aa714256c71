#include "crc/pipeline.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>

#include "crc/pool.h"

struct pipeline {
    struct pool *pool;
    _Atomic uint64_t cpu_bytes;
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

int pipeline_open(const struct pipeline_config *config, struct pipeline **out, struct error *error)
{
    if (config->engine == ENGINE_GPU)
        return fail(error, -ENODEV, "this build has no GPU lane; use the engine auto or cpu");
    *out = xcalloc(1, sizeof(**out));
    (*out)->pool = pool_new();
    return 0;
}

void pipeline_close(struct pipeline *pipeline)
{
    if (!pipeline)
        return;
    pool_free(pipeline->pool);
    free(pipeline);
}

void pipeline_run(struct pipeline *pipeline, sum_set set, struct span *spans, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        spans[i].sums = sums_compute(set, spans[i].data, spans[i].size);
        pipeline->cpu_bytes += spans[i].size;
    }
}

void *pipeline_get_buffer(struct pipeline *pipeline)
{
    return pool_get(pipeline->pool);
}

void pipeline_put_buffer(struct pipeline *pipeline, void *buffer)
{
    pool_put(pipeline->pool, buffer);
}

struct pipeline_stats pipeline_stats(struct pipeline *pipeline)
{
    return (struct pipeline_stats){.cpu_bytes = pipeline->cpu_bytes};
}
