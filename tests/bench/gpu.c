/* The CUDA kernel on data that is on the device, and the lane on data in pinned host memory. */

#include "gpu/gpu.h"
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

    struct launch launch;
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

static void run_kernel(void *context, unsigned repeats)
{
    struct rig *rig = context;

    while (repeats--)
        must(device_launch(rig->device, 0, rig->launch, &rig->error), &rig->error);
    must(device_wait(rig->device, 0, &rig->error), &rig->error);
}

static uint64_t add_up_results(struct rig *rig, uint64_t results, size_t width)
{
    uint64_t answer = 0;

    copy(rig, (uintptr_t)rig->fetched, results, rig->launch.count * width, 1);
    for (size_t i = 0; i < rig->launch.count; i++)
        answer += width == 4 ? ((uint32_t *)rig->fetched)[i] : ((uint64_t *)rig->fetched)[i];
    return answer;
}

static uint64_t kernel_answer(void *context)
{
    return add_up_results(context, ((struct rig *)context)->launch.results, sizeof(uint64_t));
}

static void run_nvcomp(void *context, unsigned repeats)
{
    nvcomp_run(&((struct rig *)context)->nvcomp, repeats);
}

static uint64_t nvcomp_answer(void *context)
{
    return add_up_results(context, ((struct rig *)context)->nvcomp.results, sizeof(uint32_t));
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

/* Cuts the data into tasks of `size`, or of MIXED sizes. Returns the CPU's answer for them. */
static uint64_t lay_out(struct rig *rig, size_t size)
{
    size_t most = rig->bytes / (4 * KIB), count = 0;
    struct task *tasks = alloc_host(rig, most * sizeof(*tasks));
    uint64_t *pointers = alloc_host(rig, most * 8), *sizes = alloc_host(rig, most * 8);
    uint64_t seed = 1, answer = 0;

    for (uint64_t at = 0; at < rig->bytes && count < most; at += sizes[count++]) {
        uint64_t wanted = size == MIXED ? 1 + random_size(&seed, 18) : size;

        pointers[count] = rig->data + at;
        sizes[count] = MIN(wanted, PERIOD - at % PERIOD);
        tasks[count] = (struct task){pointers[count], (uint32_t)sizes[count]};
        answer += sums_compute(SUM_BIT(SUM_CRC32), rig->host + at % PERIOD, sizes[count])
                      .value[SUM_CRC32];
    }
    rig->fetched = alloc_host(rig, count * 8);
    rig->launch = (struct launch){.tasks = upload(rig, tasks, count * sizeof(*tasks)),
                                  .results = alloc_device(rig, count * 8),
                                  .count = (uint32_t)count,
                                  .set = SUM_BIT(SUM_CRC32)};
    rig->nvcomp =
        (struct nvcomp_batch){upload(rig, pointers, count * 8), upload(rig, sizes, count * 8),
                              alloc_device(rig, count * 4), count};
    return answer;
}

static void race_on_device(struct rig *rig, const char *title, size_t size)
{
    uint64_t right = lay_out(rig, size);
    struct race race = {title, rig->bytes, CLOCK_MONOTONIC};

    run_kernel(rig, 1);
    if (kernel_answer(rig) != right)
        must(fail(&rig->error, -1, "%s: the GPU and the CPU disagree", title), &rig->error);
    race.contenders[0] = (struct contender){"crcfs", run_kernel, kernel_answer, rig};
    if (rig->has_nvcomp && nvcomp_tune(&rig->nvcomp))
        race.contenders[1] = (struct contender){"nvCOMP", run_nvcomp, nvcomp_answer, rig};
    run_race(&race);
    if (size == SEGMENT) {
        race.title = "The same, beside the device's memory";
        race.contenders[1] =
            (struct contender){"copy, read plus written", run_device_copy, NULL, rig};
        run_race(&race);
    }
}

struct feed {
    struct pipeline *pipeline;
    struct span spans[4 * PERIOD / SEGMENT]; /* a long batch, so that its two ends count little */
};

static void run_lane(void *context, unsigned repeats)
{
    struct feed *feed = context;

    while (repeats--)
        pipeline_run(feed->pipeline, SUM_BIT(SUM_CRC32), feed->spans, ARRAY_SIZE(feed->spans));
}

static void race_from_host(struct rig *rig)
{
    static struct feed feed;
    size_t per_buffer = PIPELINE_BUFFER_SIZE / SEGMENT, count = ARRAY_SIZE(feed.spans);
    char *buffers[PERIOD / PIPELINE_BUFFER_SIZE];
    struct pipeline_config config = {ENGINE_GPU, 1, gpu_driver()};

    must(pipeline_open(&config, &feed.pipeline, &rig->error), &rig->error);
    for (size_t i = 0; i < ARRAY_SIZE(buffers); i++)
        buffers[i] = memcpy(pipeline_get_buffer(feed.pipeline),
                            rig->host + i * PIPELINE_BUFFER_SIZE, PIPELINE_BUFFER_SIZE);
    for (size_t i = 0; i < count; i++)
        feed.spans[i] = (struct span){
            buffers[i / per_buffer % ARRAY_SIZE(buffers)] + i % per_buffer * SEGMENT, SEGMENT};

    run_race(&(struct race){"GPU, from pinned host memory, 64 KiB",
                            count * SEGMENT,
                            CLOCK_MONOTONIC,
                            {{"crcfs", run_lane, NULL, &feed},
                             {"copy to the device", run_host_copy, NULL, rig, PERIOD}}});
    bool right = pipeline_stats(feed.pipeline).cpu_bytes == 0;
    for (const struct span *span = feed.spans; span < feed.spans + count; span++)
        right &= span->sums.value[SUM_CRC32] ==
                 sums_compute(SUM_BIT(SUM_CRC32), span->data, span->size).value[SUM_CRC32];
    if (!right)
        must(fail(&rig->error, -1, "the lane failed, or disagrees with the CPU"), &rig->error);
    pipeline_close(feed.pipeline);
}

void bench_gpu(void)
{
    const char *setting = getenv("BENCH_GPU_BYTES");
    struct rig rig = {.bytes = DEFAULT_BYTES};

    if (device_open(&rig.device, &rig.error) < 0) {
        not_measured(GPU_ROWS, rig.error.text);
        return;
    }
    if (setting && !parse_size(setting, &rig.bytes))
        must(fail(&rig.error, -1, "BENCH_GPU_BYTES is not a size"), &rig.error);
    rig.bytes = ROUND_UP(MAX(rig.bytes, 1), 2 * PERIOD);
    rig.has_nvcomp = nvcomp_load();
    rig.host = random_fill(&(uint64_t){1}, alloc_host(&rig, PERIOD), PERIOD);
    rig.data = alloc_device(&rig, rig.bytes);
    for (uint64_t at = 0; at < rig.bytes; at += PERIOD)
        copy(&rig, rig.data + at, (uintptr_t)rig.host, PERIOD, 1);

    race_on_device(&rig, "GPU, data on the device, 64 KiB", SEGMENT);
    race_on_device(&rig, "GPU, data on the device, 4 KiB", 4 * KIB);
    race_on_device(&rig, "GPU, data on the device, mixed lengths to 256 KiB", MIXED);
    race_from_host(&rig);
    device_close(rig.device);
}
