/*
 * Readers take inputs in order into a window, and whoever finishes the oldest prints it. A large
 * file is shared among the readers in stripes, whose CRCs add up in any order.
 */
#include <errno.h>
#include <pthread.h>
#include <unistd.h>

#include "crc/stream.h"
#include "tools/cli.h"
#include "tools/sum/modes.h"

#define WINDOW 1024
#define STRIPE_SIZE (8 * MIB)
#define CPU_READ_SIZE (128 * KIB) /* what is read stays in the core's cache until it is summed */

struct item {
    struct input input;
    struct source source;
    struct fixity fixity;
    uint64_t next, end; /* the offsets of the stripes that no reader has taken */
    unsigned readers;
    int error;
    struct known_sums crcs; /* of the stripes so far */
};

struct run {
    const struct format *format;
    checksum_set set;
    struct pipeline *pipeline;
    size_t read_size;

    pthread_mutex_t lock; /* guards all below; a reader owns the item that it is opening */
    pthread_cond_t changed;
    struct inputs *inputs;
    struct item window[WINDOW];
    size_t printed, taken; /* positions in the window, which wraps */
    size_t striped;        /* items with stripes left */
    int status;
};

static int sum_in_order(const struct run *run, struct item *item, void *buffer)
{
    struct stream *stream = stream_open(run->set, run->pipeline);
    ssize_t count;

    while ((count = source_read(&item->source, buffer, run->read_size)) > 0)
        stream_add(stream, buffer, (size_t)count);
    item->fixity = stream_fixity(stream);
    stream_close(stream);
    return (int)count;
}

static bool is_hole(const struct source *source, uint64_t start, uint64_t end)
{
    if (source->stat.st_blocks >= source->stat.st_size / 512)
        return false;
    off_t data = lseek(source->fd, (off_t)start, SEEK_DATA);
    return data < 0 ? errno == ENXIO : (uint64_t)data >= end;
}

static int read_stripe(const struct run *run, const struct source *source, uint64_t start,
                       uint64_t end, void *buffer, struct stream *stream)
{
    if (is_hole(source, start, end))
        return stream_add_zeros(stream, end - start, NULL);
    for (size_t size; start < end; start += size) {
        size = MIN(end - start, run->read_size);
        ssize_t count = pread_full(source->fd, buffer, size, start);
        if (count != (ssize_t)size)
            return count < 0 ? (int)count : -ERANGE;
        stream_add(stream, buffer, size);
    }
    return 0;
}

static int sum_stripe(const struct run *run, const struct source *source, uint64_t start,
                      uint64_t end, void *buffer, struct sums *sums)
{
    struct stream *stream = stream_open(run->set, run->pipeline);
    int err = read_stripe(run, source, start, end, buffer, stream);
    struct fixity fixity = stream_fixity(stream);

    stream_close(stream);
    *sums = checksums_to_sums(&fixity.sums).sums;
    return err;
}

/*
 * The bytes to read in stripes, or 0 to read in order until the end: that suits a small file too,
 * whose size may be a fiction, as in /proc. Standard input may have been read from already.
 */
static uint64_t striped_length(const struct run *run, const struct item *item)
{
    const struct source *source = &item->source;
    uint64_t size = (uint64_t)source->stat.st_size, length = source->bounded ? source->left : size;

    if (!S_ISREG(source->stat.st_mode) || run->set & ~SUMS_CRC)
        return 0;
    if (length <= STRIPE_SIZE || item->input.range.last >= size)
        return 0;
    return lseek(source->fd, 0, SEEK_CUR) == (off_t)item->input.range.first ? length : 0;
}

static bool is_done(const struct item *item)
{
    return item->readers == 0 && item->next == item->end;
}

static void print_done(struct run *run)
{
    for (; run->printed < run->taken; run->printed++) {
        struct item *item = &run->window[run->printed % WINDOW];

        if (!is_done(item))
            break;
        if (item->error) {
            input_complain(&item->input, item->error);
            run->status = EXIT_TROUBLE;
        } else {
            checksums_put_sums(&item->fixity.sums, &item->crcs);
            output_line(run->format, &item->input, &item->fixity);
        }
        free(item->input.path);
    }
    pthread_cond_broadcast(&run->changed);
}

static void begin_item(struct run *run, struct item *item, void *buffer)
{
    item->readers = 1;
    pthread_mutex_unlock(&run->lock);
    int result = source_open(&item->input, &item->source);
    uint64_t striped = result == 0 ? striped_length(run, item) : 0;
    if (result == 0 && !striped)
        result = sum_in_order(run, item, buffer);
    if (!striped)
        source_close(&item->source);
    pthread_mutex_lock(&run->lock);

    item->readers = 0;
    item->error = result;
    if (striped) {
        item->fixity.size = striped;
        item->crcs.known = run->set;
        item->next = item->input.range.first;
        item->end = item->next + striped;
        run->striped++;
    }
}

static void take_stripe(struct run *run, void *buffer)
{
    size_t position = run->printed;
    struct item *item;
    struct sums sums = {0};

    do
        item = &run->window[position++ % WINDOW];
    while (item->next == item->end);
    uint64_t start = item->next;
    uint64_t end = item->error ? item->end : MIN(start + STRIPE_SIZE, item->end);
    int result = item->error;

    item->next = end;
    run->striped -= end == item->end;
    item->readers++;
    pthread_mutex_unlock(&run->lock);
    if (result == 0)
        result = sum_stripe(run, &item->source, start, end, buffer, &sums);
    pthread_mutex_lock(&run->lock);

    item->readers--;
    item->error = item->error ? item->error : result;
    for_each_sum(id, run->set)
        item->crcs.sums.value[id] ^= crc_shift(id, sums.value[id], item->end - end);
    if (is_done(item))
        source_close(&item->source);
}

/* Returns false if there is no input left, or no room for one. */
static bool take_input(struct run *run, void *buffer)
{
    struct input input;
    int result = run->taken - run->printed < WINDOW ? inputs_next(run->inputs, &input) : 0;

    if (result == 0)
        return false;
    struct item *item = &run->window[run->taken++ % WINDOW];
    *item = (struct item){input, .error = MIN(result, 0)};
    if (result > 0)
        begin_item(run, item, buffer);
    return true;
}

static void *reader_main(void *argument)
{
    struct run *run = argument;
    void *buffer = pipeline_get_buffer(run->pipeline);

    pthread_mutex_lock(&run->lock);
    for (;;) {
        if (run->striped) {
            take_stripe(run, buffer);
        } else if (!take_input(run, buffer)) {
            if (run->printed == run->taken)
                break;
            pthread_cond_wait(&run->changed, &run->lock);
            continue;
        }
        print_done(run);
    }
    pthread_mutex_unlock(&run->lock);
    pipeline_put_buffer(run->pipeline, buffer);
    return NULL;
}

int sum_inputs(struct inputs *inputs, const struct format *format,
               const struct pipeline_config *config)
{
    AUTO_FREE struct run *run = xcalloc(1, sizeof(*run));
    AUTO_FREE pthread_t *helpers = xcalloc(config->threads, sizeof(*helpers));
    unsigned count = 0;
    struct error error;

    if (pipeline_open(config, &run->pipeline, &error) < 0) {
        log_error("%s", error.text);
        return EXIT_TROUBLE;
    }
    run->format = format;
    run->set = format->style.columns.set;
    run->inputs = inputs;
    run->read_size = config->engine == ENGINE_GPU ? PIPELINE_BUFFER_SIZE : CPU_READ_SIZE;
    pthread_mutex_init(&run->lock, NULL);
    pthread_cond_init(&run->changed, NULL);

    while (count + 1 < config->threads && !pthread_create(&helpers[count], NULL, reader_main, run))
        count++;
    reader_main(run);
    while (count)
        pthread_join(helpers[--count], NULL);
    pipeline_close(run->pipeline);
    return run->status;
}
