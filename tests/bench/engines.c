/* The engine auto, with its GPU started if there is one, beside the engine cpu. */
#include <pthread.h>

#include "common/text.h"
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
    struct crcfs_engine *engine;
    char **buffers;
    struct load load;
    struct source {
        struct side *side;
        pthread_t thread;
        struct crcfs_span *spans;
        uint64_t *values; /* two for each span */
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
    size_t share = BUFFERS / side->load.sources * CRCFS_BUFFER_SIZE;

    /* The last batch is the same whatever the repeats, so that the answers can be compared. */
    for (uint64_t left = source->repeats; left-- > 0;) {
        size_t at = (size_t)(source - side->sources) * share + left * side->load.batch_bytes;

        for (size_t i = 0; i < count; i++, at += size)
            source->spans[i] = (struct crcfs_span){
                side->buffers[at / CRCFS_BUFFER_SIZE % BUFFERS] + at % CRCFS_BUFFER_SIZE, size};
        must_succeed(crcfs_sum(side->engine, CRCFS_CRC32 | CRCFS_CRC32C, source->spans, count,
                               source->values));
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
        for (size_t i = 0; i < 2 * span_count(side->load); i++)
            answer += side->sources[s].values[i];
    return answer;
}

static void race_load(struct side *sides, struct load load)
{
    AUTO_FREE char *title =
        xasprintf("Batches of %s from %u sources, threads=%u", format_size(load.batch_bytes).text,
                  load.sources, load.threads);
    size_t count = span_count(load) * load.sources * 2, first = 0;
    AUTO_FREE struct crcfs_span *spans = xcalloc(count, sizeof(*spans));
    AUTO_FREE uint64_t *values = xcalloc(2 * count, sizeof(*values));

    for (size_t i = 0; i < 2; i++) {
        sides[i].load = load;
        for (size_t s = 0; s < load.sources; s++, first += span_count(load))
            sides[i].sources[s] =
                (struct source){&sides[i], .spans = spans + first, values + 2 * first};
    }
    run_race(&(struct race){
        title,
        load.batch_bytes * load.sources,
        CLOCK_MONOTONIC,
        {{"auto", run_side, answer_of, &sides[0]}, {"cpu", run_side, answer_of, &sides[1]}}});
}

/* Both read the buffers of auto, as one part of memory can be slower than another. */
static void race_threads(unsigned threads)
{
    char *buffers[BUFFERS];
    struct side sides[] = {{open_engine(CRCFS_AUTO, threads), buffers},
                           {open_engine(CRCFS_CPU, threads), buffers}};

    for (uint64_t i = 0; i < BUFFERS; i++) {
        void *buffer;

        must_succeed(crcfs_get_buffer(sides[0].engine, &buffer));
        buffers[i] = random_fill(&(uint64_t){i}, buffer, CRCFS_BUFFER_SIZE);
    }
    if (threads <= 2)
        race_load(sides, (struct load){12, threads, CRCFS_BUFFER_SIZE});
    for (uint64_t bytes = 4 * KIB; bytes <= GIB; bytes *= 8)
        race_load(sides, (struct load){bytes < GIB ? threads : 1, threads, bytes});
    for (size_t i = 0; i < BUFFERS; i++)
        crcfs_put_buffer(sides[0].engine, buffers[i]);
    crcfs_close(sides[0].engine);
    crcfs_close(sides[1].engine);
}

void bench_engines(void)
{
    const char *why = missing_gpu();

    if (why)
        not_measured("auto with a GPU; the rows below have the CPU alone", why);
    for (unsigned threads = 1; threads <= MAX_SOURCES; threads *= 2)
        race_threads(threads);
}
