/* --compare: an input is read a batch at a time, and each engine runs each sum on the batch. */
#include <stdio.h>
#include <string.h>

#include "crc/xxh3.h"
#include "tools/cli.h"
#include "tools/sum/engine.h"
#include "tools/sum/modes.h"

#define BATCH_BUFFERS 32

enum {
    ON_CPU,
    ON_GPU,
    ON_BOTH,
    RIVAL_COUNT
};

static const struct {
    enum engine engine;
    const char *heading, *key;
} kinds[RIVAL_COUNT] = {
    {ENGINE_CPU, "CPU GB/s", "cpu_gb_per_s"},
    {ENGINE_GPU, "GPU GB/s", "gpu_gb_per_s"},
    {ENGINE_AUTO, "both GB/s", "both_gb_per_s"},
};

/* Each has the batch in its own engine's buffers, since those are what its GPU can read. */
struct rival {
    struct crcfs_engine *engine; /* NULL without a GPU */
    void *buffers[BATCH_BUFFERS];
    struct crcfs_span spans[BATCH_BUFFERS];
    struct sums sums;
    int64_t ns[SUM_COUNT];
};

static bool open_rival(struct rival *rival, enum engine kind, unsigned threads)
{
    uint64_t ignored;

    rival->engine = engine_open(kind, threads, kind == ENGINE_AUTO ? CRCFS_START_GPU : 0);
    if (!rival->engine)
        return false;
    for (size_t i = 0; i < BATCH_BUFFERS; i++)
        if (crcfs_get_buffer(rival->engine, &rival->buffers[i]) < 0)
            return false;

    /* The GPU's next run pins the buffers, so it must not be a timed one. */
    return crcfs_sum(rival->engine, CRCFS_CRC32, &(struct crcfs_span){"", 1}, 1, &ignored) == 0;
}

static void close_rival(struct rival *rival)
{
    for (size_t i = 0; i < BATCH_BUFFERS; i++)
        crcfs_put_buffer(rival->engine, rival->buffers[i]);
    crcfs_close(rival->engine);
    rival->engine = NULL;
}

static bool open_rivals(struct rival *rivals, const struct pipeline_config *config)
{
    for (size_t i = 0; i < (config->engine == ENGINE_CPU ? 1 : RIVAL_COUNT); i++) {
        if (!open_rival(&rivals[i], kinds[i].engine, config->threads)) {
            log_notice("%s", crcfs_error());
            close_rival(&rivals[i]);
            return i != ON_CPU && config->engine != ENGINE_GPU;
        }
    }
    return true;
}

static int time_crcs(struct rival *rival, sum_set set, size_t count)
{
    uint64_t values[BATCH_BUFFERS];

    for_each_sum(id, set & SUMS_CRC) {
        int64_t start = monotonic_ns();
        int err = crcfs_sum(rival->engine, SUM_BIT(id), rival->spans, count, values);

        rival->ns[id] += monotonic_ns() - start;
        for (size_t i = 0; i < count && !err; i++)
            err =
                crcfs_combine(SUM_BIT(id), &rival->sums.value[id], values[i], rival->spans[i].size);
        if (err)
            return err;
    }
    return 0;
}

/* Returns the number of buffers that hold data, or a negative errno. */
static int read_batch(struct rival *rivals, struct source *source, uint64_t *length)
{
    int count = 0;

    for (; count < BATCH_BUFFERS; count++) {
        void *data = rivals[ON_CPU].buffers[count];
        ssize_t size = source_read(source, data, CRCFS_BUFFER_SIZE);

        if (size <= 0)
            return size < 0 ? (int)size : count;
        *length += (uint64_t)size;
        for (size_t i = 0; i < RIVAL_COUNT && rivals[i].engine; i++) {
            if (i != ON_CPU)
                memcpy(rivals[i].buffers[count], data, (size_t)size);
            rivals[i].spans[count] = (struct crcfs_span){rivals[i].buffers[count], (size_t)size};
        }
    }
    return count;
}

static int race(struct rival *rivals, sum_set set, struct source *source, uint64_t *length)
{
    struct xxh3_stream *xxh3 = xxh3_begin();
    struct rival *cpu = &rivals[ON_CPU];
    int count = 0, err = 0;

    for (size_t i = 0; i < RIVAL_COUNT; i++) {
        rivals[i].sums = (struct sums){0};
        memset(rivals[i].ns, 0, sizeof(rivals[i].ns));
    }
    while (!err && (count = read_batch(rivals, source, length)) > 0) {
        for (size_t i = 0; i < RIVAL_COUNT && rivals[i].engine && !err; i++)
            err = time_crcs(&rivals[i], set, (size_t)count);

        int64_t start = monotonic_ns();
        for (int i = 0; i < count && set & SUM_BIT(SUM_XXH3); i++)
            xxh3_add(xxh3, cpu->spans[i].data, cpu->spans[i].size);
        cpu->ns[SUM_XXH3] += monotonic_ns() - start;
    }
    cpu->sums.value[SUM_XXH3] = xxh3_end(xxh3);
    return err ? err : count;
}

static void print_row(const struct format *format, const struct input *input, uint64_t length,
                      const struct rival *rivals, enum sum_id id)
{
    struct checksums sum = checksums_of_sum(id, rivals[ON_CPU].sums.value[id]);
    struct checksum_text value = output_value(format, &sum, id);
    AUTO_JSON json_object *object = output_object(input, length);

    json_set_text(object, "sum", checksum_name(id));
    json_set_text(object, "value", value.text);
    if (!format->json)
        printf("  %-10s %-16s", checksum_name(id), value.text);
    for (size_t i = 0; i < RIVAL_COUNT; i++) {
        int64_t ns = rivals[i].ns[id];
        double rate = (double)length / (double)MAX(ns, 1);

        if (format->json && ns)
            json_set_real(object, kinds[i].key, rate);
        else if (format->json)
            json_set_text(object, kinds[i].key, NULL);
        else if (ns)
            printf(" %10.2f", rate);
        else
            printf(" %10s", "-");
    }
    puts(format->json ? json_line(object) : "");
}

static void print_table(const struct format *format, const struct input *input, uint64_t length,
                        const struct rival *rivals)
{
    if (!format->json) {
        printf("%s: %s\n  %-10s %-16s", quoted(input->path), format_size(length).text, "sum",
               "value");
        for (size_t i = 0; i < RIVAL_COUNT; i++)
            printf(" %10s", kinds[i].heading);
        putchar('\n');
    }
    for (size_t i = 0; i < format->style.columns.count; i++)
        print_row(format, input, length, rivals, (enum sum_id)format->style.columns.ids[i]);
}

static bool engines_agree(const struct rival *rivals, const struct input *input)
{
    for (size_t i = ON_GPU; i < RIVAL_COUNT && rivals[i].engine; i++) {
        for_each_sum(id, SUMS_CRC) {
            if (rivals[i].sums.value[id] != rivals[ON_CPU].sums.value[id]) {
                log_error("%s: the CPU and the GPU disagree on %s; suspect the hardware",
                          quoted(input->path), checksum_name(id));
                return false;
            }
        }
    }
    return true;
}

static int compare_one(struct rival *rivals, const struct format *format, const struct input *input)
{
    struct source source;
    uint64_t length = 0;
    int result = source_open(input, &source);

    if (result == 0)
        result = race(rivals, format->style.columns.set, &source, &length);
    source_close(&source);
    if (result == 0)
        print_table(format, input, length, rivals);
    return result;
}

int compare_inputs(struct inputs *inputs, const struct format *format,
                   const struct pipeline_config *config)
{
    struct rival rivals[RIVAL_COUNT] = {0};
    struct input input;
    bool opened = open_rivals(rivals, config);
    int status = opened ? 0 : EXIT_TROUBLE, result;

    while (opened && (result = inputs_next(inputs, &input)) != 0) {
        if (result > 0)
            result = compare_one(rivals, format, &input);
        if (result < 0)
            input_complain(&input, result);
        if (result < 0 || !engines_agree(rivals, &input))
            status = EXIT_TROUBLE;
        free(input.path);
    }
    for (size_t i = 0; i < RIVAL_COUNT; i++)
        close_rival(&rivals[i]);
    return status;
}
