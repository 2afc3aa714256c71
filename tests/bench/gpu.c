/* libcrcfs on data that is on the device, and in pinned host memory. */

#include "gpu/device.h"
#include "tests/bench/bench.h"
#include "tests/bench/nvcomp.h"
#include "tests/unit/support/random.h"

#define PERIOD (64 * MIB) /* the device's data repeats this much of the host's */
#define DEFAULT_BYTES (2 * GIB)
#define MIXED 0
#define SEGMENT (64 * KIB)

struct rig {
    struct device *device;
    struct error error;
    char *host;
    uint64_t data, bytes;
    bool has_nvcomp;

    struct crcfs_engine *engine;
    uint64_t spans, values; /* on the device */
    size_t count;
    struct nvcomp_batch nvcomp;
    void *fetched; /* room for the results */
};

static void *alloc_host(struct rig *rig, size_t size)
{
    void *memory = NULL;

    must(device_alloc_host(rig->device, size, &memory, &rig->error), &rig->error);
    return memory;
}

static uint64_t alloc_device(struct rig *rig, size_t size)
{
    uint64_t address = 0;

    must(device_alloc(rig->device, size, &address, &rig->error), &rig->error);
    return address;
}

static void copy(struct rig *rig, uint64_t to, uint64_t from, size_t size, unsigned repeats)
{
    while (repeats--)
        must(device_copy(rig->device, 0, to, from, size, &rig->error), &rig->error);
    must(device_wait(rig->device, 0, &rig->error), &rig->error);
}

static uint64_t upload(struct rig *rig, const void *pinned, size_t size)
{
    uint64_t address = alloc_device(rig, size);

    copy(rig, address, (uintptr_t)pinned, size, 1);
    return address;
}

static void queue_sums(struct rig *rig, unsigned sums, size_t first_value)
{
    must_succeed(crcfs_sum_device(rig->engine, sums, (const struct crcfs_span *)rig->spans,
                                  rig->count, (uint64_t *)rig->values + first_value,
                                  device_stream(rig->device, 0)));
}

/* `second` is 0, or sums for a scan of their own. */
static void run_scans(struct rig *rig, unsigned first, unsigned second, unsigned repeats)
{
    while (repeats--) {
        queue_sums(rig, first, 0);
        queue_sums(rig, second, rig->count);
    }
    must(device_wait(rig->device, 0, &rig->error), &rig->error);
}

static void run_kernel(void *rig, unsigned repeats)
{
    run_scans(rig, CRCFS_CRC32, 0, repeats);
}

static void run_one_scan(void *rig, unsigned repeats)
{
    run_scans(rig, CRCFS_CRC32 | CRCFS_CRC32C, 0, repeats);
}

static void run_two_scans(void *rig, unsigned repeats)
{
    run_scans(rig, CRCFS_CRC32, CRCFS_CRC32C, repeats);
}

static uint64_t add_up_results(struct rig *rig, uint64_t results, size_t count, size_t width)
{
    uint64_t answer = 0;

    copy(rig, (uintptr_t)rig->fetched, results, count * width, 1);
    for (size_t i = 0; i < count; i++)
        answer += width == 4 ? ((uint32_t *)rig->fetched)[i] : ((uint64_t *)rig->fetched)[i];
    return answer;
}

static uint64_t kernel_answer(void *context)
{
    struct rig *rig = context;

    return add_up_results(rig, rig->values, rig->count, sizeof(uint64_t));
}

static uint64_t pair_answer(void *context)
{
    struct rig *rig = context;

    return add_up_results(rig, rig->values, 2 * rig->count, sizeof(uint64_t));
}

static void run_nvcomp(void *context, unsigned repeats)
{
    nvcomp_run(&((struct rig *)context)->nvcomp, repeats);
}

static uint64_t nvcomp_answer(void *context)
{
    struct rig *rig = context;

    return add_up_results(rig, rig->nvcomp.results, rig->count, sizeof(uint32_t));
}

/* Between two halves that are equal, so the data stays as it is. */
static void run_device_copy(void *context, unsigned repeats)
{
    struct rig *rig = context;

    copy(rig, rig->data + rig->bytes / 2, rig->data, rig->bytes / 2, repeats);
}

static void run_host_copy(void *context, unsigned repeats)
{
    struct rig *rig = context;

    copy(rig, rig->data, (uintptr_t)rig->host, PERIOD, repeats);
}

/* Cuts `bytes` at `data` into spans of `size`, or of MIXED sizes. Returns the CPU's answer. */
static uint64_t lay_out(struct rig *rig, uint64_t data, uint64_t bytes, size_t size)
{
    size_t most = bytes / (4 * KIB), count = 0;
    struct crcfs_span *spans = alloc_host(rig, most * sizeof(*spans));
    uint64_t *pointers = alloc_host(rig, most * 8), *sizes = alloc_host(rig, most * 8);
    uint64_t seed = 1, answer = 0;

    for (uint64_t at = 0; at < bytes && count < most; at += sizes[count++]) {
        uint64_t wanted = size == MIXED ? 1 + random_size(&seed, 18) : size;

        pointers[count] = data + at;
        sizes[count] = MIN(wanted, PERIOD - at % PERIOD);
        spans[count] = (struct crcfs_span){(const void *)pointers[count], sizes[count]};
        answer += sums_compute(SUM_BIT(SUM_CRC32), rig->host + at % PERIOD, sizes[count])
                      .value[SUM_CRC32];
    }
    rig->fetched = alloc_host(rig, 2 * count * 8);
    rig->spans = upload(rig, spans, count * sizeof(*spans));
    rig->values = alloc_device(rig, 2 * count * 8);
    rig->count = count;
    rig->nvcomp =
        (struct nvcomp_batch){upload(rig, pointers, count * 8), upload(rig, sizes, count * 8),
                              alloc_device(rig, count * 4), count};
    return answer;
}

static void prepare(struct rig *rig, uint64_t data, uint64_t bytes, size_t size)
{
    uint64_t right = lay_out(rig, data, bytes, size);

    run_kernel(rig, 1);
    if (kernel_answer(rig) != right)
        must(fail(&rig->error, -1, "the GPU and the CPU disagree"), &rig->error);
}

static void race_on_device(struct rig *rig, const char *title, size_t size)
{
    struct race race = {title, rig->bytes, CLOCK_MONOTONIC};

    prepare(rig, rig->data, rig->bytes, size);
    race.contenders[0] = (struct contender){"crcfs", run_kernel, kernel_answer, rig};
    if (rig->has_nvcomp && nvcomp_tune(&rig->nvcomp))
        race.contenders[1] = (struct contender){"nvCOMP", run_nvcomp, nvcomp_answer, rig};
    run_race(&race);
    if (size == SEGMENT) {
        race.title = "The same, beside the device's memory";
        race.contenders[1] =
            (struct contender){"copy, read plus written", run_device_copy, NULL, rig};
        run_race(&race);
        run_race(&(struct race){"The same, CRC-32 and CRC-32C",
                                rig->bytes,
                                CLOCK_MONOTONIC,
                                {{"one scan", run_one_scan, pair_answer, rig},
                                 {"two scans", run_two_scans, pair_answer, rig}}});
    }
}

static void race_in_place(struct rig *rig)
{
    prepare(rig, (uintptr_t)rig->host, PERIOD, SEGMENT);
    run_race(&(struct race){"GPU, pinned host memory read in place, 64 KiB",
                            PERIOD,
                            CLOCK_MONOTONIC,
                            {{"crcfs_sum_device", run_kernel, NULL, rig},
                             {"copy to the device", run_host_copy, NULL, rig}}});
}

#define FEED_SPANS (4 * PERIOD / SEGMENT) /* a long batch, so that its two ends count little */

struct feed {
    struct crcfs_engine *engine;
    struct crcfs_span spans[FEED_SPANS];
    uint64_t values[FEED_SPANS];
};

static void run_lane(void *context, unsigned repeats)
{
    struct feed *feed = context;

    while (repeats--)
        must_succeed(crcfs_sum(feed->engine, CRCFS_CRC32, feed->spans, FEED_SPANS, feed->values));
}

static void race_from_host(struct rig *rig)
{
    static struct feed feed;
    size_t per_buffer = CRCFS_BUFFER_SIZE / SEGMENT;
    void *buffers[PERIOD / CRCFS_BUFFER_SIZE];
    uint64_t cpu_bytes;

    feed.engine = open_engine(CRCFS_GPU, 1);
    for (size_t i = 0; i < ARRAY_SIZE(buffers); i++) {
        must_succeed(crcfs_get_buffer(feed.engine, &buffers[i]));
        memcpy(buffers[i], rig->host + i * CRCFS_BUFFER_SIZE, CRCFS_BUFFER_SIZE);
    }
    for (size_t i = 0; i < FEED_SPANS; i++)
        feed.spans[i] = (struct crcfs_span){(char *)buffers[i / per_buffer % ARRAY_SIZE(buffers)] +
                                                i % per_buffer * SEGMENT,
                                            SEGMENT};

    run_race(&(struct race){"GPU, from the engine's pinned buffers, 64 KiB",
                            FEED_SPANS * SEGMENT,
                            CLOCK_MONOTONIC,
                            {{"crcfs_sum", run_lane, NULL, &feed},
                             {"copy to the device", run_host_copy, NULL, rig, PERIOD}}});
    must_succeed(crcfs_count(feed.engine, CRCFS_CPU_BYTES, &cpu_bytes));
    bool right = cpu_bytes == 0;
    for (size_t i = 0; i < FEED_SPANS; i++)
        right &= feed.values[i] ==
                 sums_compute(SUM_BIT(SUM_CRC32), feed.spans[i].data, SEGMENT).value[SUM_CRC32];
    if (!right)
        must(fail(&rig->error, -1, "the lane failed, or disagrees with the CPU"), &rig->error);
    for (size_t i = 0; i < ARRAY_SIZE(buffers); i++)
        crcfs_put_buffer(feed.engine, buffers[i]);
    crcfs_close(feed.engine);
}

void bench_gpu(void)
{
    const char *setting = getenv("BENCH_GPU_BYTES");
    struct rig rig = {.bytes = DEFAULT_BYTES};

    if (device_open(NULL, &rig.device, &rig.error) < 0) {
        not_measured(GPU_ROWS, rig.error.text);
        return;
    }
    if (setting && !parse_size(setting, &rig.bytes))
        must(fail(&rig.error, -1, "BENCH_GPU_BYTES is not a size"), &rig.error);
    rig.bytes = ROUND_UP(MAX(rig.bytes, 1), 2 * PERIOD);
    rig.engine = open_engine(CRCFS_CPU, 1);
    rig.has_nvcomp = nvcomp_load();
    rig.host = random_fill(&(uint64_t){1}, alloc_host(&rig, PERIOD), PERIOD);
    rig.data = alloc_device(&rig, rig.bytes);
    for (uint64_t at = 0; at < rig.bytes; at += PERIOD)
        copy(&rig, rig.data + at, (uintptr_t)rig.host, PERIOD, 1);

    race_on_device(&rig, "GPU, data on the device, 64 KiB", SEGMENT);
    race_on_device(&rig, "GPU, data on the device, 4 KiB", 4 * KIB);
    race_on_device(&rig, "GPU, data on the device, mixed lengths to 256 KiB", MIXED);
    race_in_place(&rig);
    race_from_host(&rig);
    crcfs_close(rig.engine);
    device_close(rig.device);
}
