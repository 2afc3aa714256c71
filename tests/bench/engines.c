/* The engine auto, with its GPU started, beside the engine cpu. */
#include <pthread.h>

#include "crc/pipeline.h"
#include "gpu/gpu.h"
#include "tests/bench/bench.h"
#include "tests/unit/support/random.h"

#define SEGMENT (64 * KIB)
#define BUFFERS 96 /* more than the caches hold; a longer batch goes round them again */
#define MAX_SOURCES 16

struct load {
    unsigned sources, threads;
    uint64_t batch_bytes;
};

struct side {
    struct pipeline *pipeline;
    char *buffers[BUFFERS];
    struct load load;
    struct source {
        struct side *side;
        pthread_t thread;
        struct span *spans;
        unsigned repeats;
    } sources[MAX_SOURCES];
};

static size_t span_count(struct load load)
{
    return DIV_ROUND_UP(load.batch_bytes, SEGMENT);
}

/* Each source starts in its own part of the buffers, and moves on with each batch. */
static void *source_main(void *argument)
{
    struct source *source = argument;
    struct side *side = source->side;
    size_t size = MIN(side->load.batch_bytes, SEGMENT), count = span_count(side->load);
    size_t share = BUFFERS / side->load.sources * PIPELINE_BUFFER_SIZE;

    /* The last batch is the same whatever the repeats, so that the answers can be compared. */
    for (uint64_t left = source->repeats; left-- > 0;) {
        size_t at = (size_t)(source - side->sources) * share + left * side->load.batch_bytes;

        for (size_t i = 0; i < count; i++, at += size)
            source->spans[i] = (struct span){side->buffers[at / PIPELINE_BUFFER_SIZE % BUFFERS] +
                                                 at % PIPELINE_BUFFER_SIZE,
                                             size};
        pipeline_run(side->pipeline, SUM_BIT(SUM_CRC32) | SUM_BIT(SUM_CRC32C), source->spans,
                     count);
    }
    return NULL;
}

static void run_side(void *context, unsigned repeats)
{
    struct side *side = context;

    for (struct source *s = side->sources; s < side->sources + side->load.sources; s++) {
        s->repeats = repeats;
        if (pthread_create(&s->thread, NULL, source_main, s) != 0)
            abort();
    }
    for (size_t i = 0; i < side->load.sources; i++)
        pthread_join(side->sources[i].thread, NULL);
}

static uint64_t answer_of(void *context)
{
    const struct side *side = context;
    uint64_t answer = 0;

    for (size_t s = 0; s < side->load.sources; s++)
        for (size_t i = 0; i < span_count(side->load); i++)
            for_each_sum(id, SUMS_CRC)
                answer += side->sources[s].spans[i].sums.value[id];
    return answer;
}

static void open_side(struct side *side, enum engine engine, unsigned threads)
{
    struct error error;

    must(pipeline_open(&(struct pipeline_config){engine, threads, gpu_driver()}, &side->pipeline,
                       &error),
         &error);
    for (uint64_t i = 0; i < BUFFERS; i++)
        side->buffers[i] =
            random_fill(&(uint64_t){i}, pipeline_get_buffer(side->pipeline), PIPELINE_BUFFER_SIZE);
    if (engine == ENGINE_AUTO)
        must(pipeline_start_gpu(side->pipeline, &error), &error);
}

static void race_load(struct side *sides, struct load load)
{
    AUTO_FREE char *title =
        xasprintf("Batches of %s from %u sources, threads=%u", format_size(load.batch_bytes).text,
                  load.sources, load.threads);
    AUTO_FREE struct span *spans = xcalloc(span_count(load) * load.sources * 2, sizeof(*spans));

    for (size_t i = 0; i < 2; i++) {
        sides[i].load = load;
        for (size_t s = 0; s < load.sources; s++)
            sides[i].sources[s] = (struct source){
                &sides[i], .spans = spans + (i * load.sources + s) * span_count(load)};
    }
    run_race(&(struct race){
        title,
        load.batch_bytes * load.sources,
        CLOCK_MONOTONIC,
        {{"auto", run_side, answer_of, &sides[0]}, {"cpu", run_side, answer_of, &sides[1]}}});
}

static void race_threads(unsigned threads)
{
    struct side sides[2];

    open_side(&sides[0], ENGINE_AUTO, threads);
    open_side(&sides[1], ENGINE_CPU, threads);
    if (threads <= 2)
        race_load(sides, (struct load){12, threads, PIPELINE_BUFFER_SIZE});
    for (uint64_t bytes = 4 * KIB; bytes <= GIB; bytes *= 8)
        race_load(sides, (struct load){bytes < GIB ? threads : 1, threads, bytes});
    pipeline_close(sides[0].pipeline);
    pipeline_close(sides[1].pipeline);
}

void bench_engines(void)
{
    struct pipeline *probe;
    struct error error;

    if (pipeline_open(&(struct pipeline_config){ENGINE_GPU, 1, gpu_driver()}, &probe, &error) < 0) {
        not_measured("auto beside cpu: 12 sources on 2 threads; 4 KiB to 1 GiB on 1 to 16 threads",
                     error.text);
        return;
    }
    pipeline_close(probe);
    for (unsigned threads = 1; threads <= MAX_SOURCES; threads *= 2)
        race_threads(threads);
}
