/* One core, beside the fastest libraries. */
#include <stdio.h>

#include "crc/kernel.h"
#include "crc/pipeline.h"
#include "tests/bench/bench.h"
#include "tests/unit/support/random.h"

#define CRC32 SUM_BIT(SUM_CRC32)
#define CRC32C SUM_BIT(SUM_CRC32C)
#define CRC64 SUM_BIT(SUM_CRC64NVME)
#define UNCACHED (256 * MIB)

typedef uint32_t crc32_function(uint32_t crc, const void *data, size_t size);

/* `total` bytes, summed `size` at a time. */
struct work {
    const char *name;
    size_t size, total;
};

/* One way to get the sums in `set`: by a kernel, a pipeline, or else the peers' functions. */
struct way {
    const char *name;
    sum_set set;
    const struct kernel *kernel;
    struct pipeline *pipeline;
    crc32_function *crc32;
    uint32_t (*crc32c)(const void *data, int size, uint32_t state);
    uint64_t (*crc64)(uint64_t crc, const void *data, uint64_t size);

    const char *data;
    struct work work;
    uint64_t answer;
};

static const struct work works[] = {
    {"4 KiB", 4 * KIB, 4 * KIB},
    {"64 KiB", 64 * KIB, 64 * KIB},
    {"1 MiB", MIB, MIB},
    {"64 KiB from memory", 64 * KIB, UNCACHED},
};

static uint64_t added_up(struct sums sums)
{
    return sums.value[SUM_CRC32] + sums.value[SUM_CRC32C] + sums.value[SUM_CRC64NVME];
}

static uint64_t sum_once(const struct way *way, const char *data, size_t size)
{
    if (way->kernel)
        return added_up(kernel_compute(way->kernel, way->set, data, size));
    if (way->pipeline) {
        struct span span = {data, size};

        pipeline_run(way->pipeline, way->set, &span, 1);
        return added_up(span.sums);
    }
    uint64_t answer = way->set & CRC32 ? way->crc32(0, data, size) : 0;
    answer += way->set & CRC32C ? ~way->crc32c(data, (int)size, UINT32_MAX) : 0;
    return answer + (way->set & CRC64 ? way->crc64(0, data, size) : 0);
}

static void run_way(void *context, unsigned repeats)
{
    struct way *way = context;

    while (repeats--) {
        way->answer = 0;
        for (size_t done = 0; done < way->work.total; done += way->work.size)
            way->answer += sum_once(way, way->data + done, way->work.size);
    }
}

static uint64_t answer_of(void *context)
{
    return ((struct way *)context)->answer;
}

static bool is_present(const struct way *way)
{
    return way->kernel || way->pipeline ||
           ((way->crc32 || !(way->set & CRC32)) && (way->crc32c || !(way->set & CRC32C)) &&
            (way->crc64 || !(way->set & CRC64)));
}

/* `ways` ends with one that has no name. Returns the fastest peer. */
static struct way race_ways(const char *what, sum_set set, const char *data, struct work work,
                            struct way *ways)
{
    AUTO_FREE char *title = xasprintf("%s, %s", what, work.name);
    struct race race = {title, work.total, CLOCK_THREAD_CPUTIME_ID};

    for (size_t i = 0; ways[i].name; i++) {
        ways[i].set = set;
        ways[i].data = data;
        ways[i].work = work;
        if (is_present(&ways[i]))
            race.contenders[i] = (struct contender){ways[i].name, run_way, answer_of, &ways[i]};
    }
    return ways[run_race(&race)];
}

static void race_own_kernels(const char *data)
{
    struct way ways[MAX_CONTENDERS + 1] = {0};

    for (size_t i = 0, count = 0; kernels[i]; i++)
        if (kernels[i]->usable())
            ways[count++] = (struct way){kernels[i]->name, .kernel = kernels[i]};
    race_ways("CRC-32 by each kernel", CRC32, data, works[1], ways);
}

static void race_small_batch(const char *data)
{
    struct way ways[] = {{"pipeline_run"}, {"the kernel alone", .kernel = best_kernel}, {NULL}};
    struct error error;

    must(pipeline_open(&(struct pipeline_config){0}, &ways[0].pipeline, &error), &error);
    race_ways("A small batch, CRC-32 and CRC-32C", CRC32 | CRC32C, data, works[0], ways);
    pipeline_close(ways[0].pipeline);
}

void bench_cpu(void)
{
    struct way ours = {"crcfs", .kernel = best_kernel}, end = {NULL};
    struct way libdeflate = {"libdeflate"}, isal = {"ISA-L"}, zlib_ng = {"zlib-ng"};
    AUTO_FREE char *data = aligned_alloc(PIPELINE_BUFFER_ALIGN, UNCACHED);

    libdeflate.crc32 = peer_function("libdeflate.so.0", "libdeflate_crc32", "libdeflate");
    zlib_ng.crc32 = peer_function("libz-ng.so.2", "zng_crc32_z", "zlib-ng");
    isal.crc32 = peer_function("libisal.so.2", "crc32_gzip_refl", "isa-l");
    isal.crc32c = peer_function("libisal.so.2", "crc32_iscsi", "isa-l");
    isal.crc64 = peer_function("libisal.so.2", "crc64_rocksoft_refl", "isa-l");
    random_fill(&(uint64_t){1}, data, UNCACHED);

    for (size_t i = 0; i < ARRAY_SIZE(works); i++) {
        struct way best = race_ways("CRC-32", CRC32, data, works[i],
                                    (struct way[]){ours, libdeflate, isal, zlib_ng, end});
        AUTO_FREE char *both = xasprintf("%s, then ISA-L", best.name);
        struct way in_turn = {both, .crc32 = best.crc32, .crc32c = isal.crc32c};

        race_ways("CRC-32 and CRC-32C", CRC32 | CRC32C, data, works[i],
                  (struct way[]){ours, in_turn, end});
    }
    race_ways("CRC-64/NVME", CRC64, data, works[1], (struct way[]){ours, isal, end});
    race_own_kernels(data);
    race_small_batch(data);
}
