/*
 * Readers take inputs in order into a window, and whoever finishes the oldest prints it. Each hands
 * its input to libcrcfs, which shares a large file among the threads that the readers leave free.
 */
#include <pthread.h>

#include "crc/stream.h"
#include "tools/cli.h"
#include "tools/sum/engine.h"
#include "tools/sum/modes.h"

#define WINDOW 1024

struct item {
    struct input input;
    struct fixity fixity;
    bool done;
    int error;
};

struct run {
    const struct format *format;
    checksum_set set;
    struct crcfs_engine *engine;

    pthread_mutex_t lock; /* guards all below; a reader owns the item that it has taken */
    pthread_cond_t changed;
    struct inputs *inputs;
    struct item window[WINDOW];
    size_t printed, taken; /* positions in the window, which wraps */
    int status;
};

static void add_to_digests(void *stream, const void *data, size_t size)
{
    stream_add(stream, data, size);
}

/* The library has no digests, and shows the bytes to a stream of them. */
static int sum_source(const struct run *run, const struct source *source, struct fixity *fixity)
{
    struct crcfs_range range = {source->fd, .offset = CRCFS_HERE,
                                .length = source->bounded ? source->left : CRCFS_TO_END};
    struct known_sums sums = {run->set & SUMS_ALL};
    uint64_t values[SUM_COUNT], *value = values;

    if (run->set & DIGESTS_ALL) {
        range.tap = add_to_digests;
        range.tap_context = stream_open(run->set & DIGESTS_ALL, NULL);
    }

    int err = crcfs_sum_ranges(run->engine, sums.known, &range, 1, values);
    if (range.tap) {
        *fixity = stream_fixity(range.tap_context);
        stream_close(range.tap_context);
    }
    if (err)
        return err;
    for_each_sum(id, sums.known)
        sums.sums.value[id] = *value++;
    checksums_put_sums(&fixity->sums, &sums);
    fixity->size = range.summed;
    return 0;
}

static void print_done(struct run *run)
{
    for (; run->printed < run->taken; run->printed++) {
        struct item *item = &run->window[run->printed % WINDOW];

        if (!item->done)
            break;
        if (item->error) {
            input_complain(&item->input, item->error);
            run->status = EXIT_TROUBLE;
        } else {
            output_line(run->format, &item->input, &item->fixity);
        }
        free(item->input.path);
    }
    pthread_cond_broadcast(&run->changed);
}

static void sum_item(struct run *run, struct item *item)
{
    struct source source;

    pthread_mutex_unlock(&run->lock);
    item->error = source_open(&item->input, &source);
    if (!item->error)
        item->error = sum_source(run, &source, &item->fixity);
    source_close(&source);
    pthread_mutex_lock(&run->lock);
}

static void *reader_main(void *argument)
{
    struct run *run = argument;
    struct input input;

    pthread_mutex_lock(&run->lock);
    for (;;) {
        while (run->taken - run->printed == WINDOW)
            pthread_cond_wait(&run->changed, &run->lock);

        int result = inputs_next(run->inputs, &input);
        if (result == 0)
            break;
        struct item *item = &run->window[run->taken++ % WINDOW];
        *item = (struct item){input, .error = MIN(result, 0)};
        if (result > 0)
            sum_item(run, item);
        item->done = true;
        print_done(run);
    }
    pthread_mutex_unlock(&run->lock);
    return NULL;
}

int sum_inputs(struct inputs *inputs, const struct format *format,
               const struct pipeline_config *config)
{
    AUTO_FREE struct run *run = xcalloc(1, sizeof(*run));
    AUTO_FREE pthread_t *helpers = xcalloc(config->threads, sizeof(*helpers));
    unsigned count = 0;

    run->engine = engine_open(config->engine, config->threads, CRCFS_MAP_FILES);
    if (!run->engine) {
        log_error("%s", crcfs_error());
        return EXIT_TROUBLE;
    }
    run->format = format;
    run->set = format->style.columns.set;
    run->inputs = inputs;
    pthread_mutex_init(&run->lock, NULL);
    pthread_cond_init(&run->changed, NULL);

    unsigned readers = (unsigned)MIN(config->threads, inputs_at_most(inputs));
    while (count + 1 < readers && !pthread_create(&helpers[count], NULL, reader_main, run))
        count++;
    reader_main(run);
    while (count)
        pthread_join(helpers[--count], NULL);
    crcfs_close(run->engine);
    return run->status;
}
