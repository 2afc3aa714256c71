#include "tests/bench/bench.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "common/path.h"
#include "crc/pipeline.h"
#include "gpu/gpu.h"

#define ROUNDS 21
#define SAMPLE_NS (10 * NS_PER_MS)

struct tally {
    const struct contender *contender;
    unsigned repeats;
    double rates[ROUNDS]; /* GB/s */
};

struct quartiles {
    double low, median, high;
};

static int64_t time_run(const struct race *race, const struct tally *tally)
{
    int64_t start = clock_ns(race->clock);

    tally->contender->run(tally->contender->context, tally->repeats);
    return clock_ns(race->clock) - start;
}

static int ascending(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;

    return (x > y) - (x < y);
}

static struct quartiles quartiles_of(const double *values)
{
    double sorted[ROUNDS];

    memcpy(sorted, values, sizeof(sorted));
    qsort(sorted, ROUNDS, sizeof(*sorted), ascending);
    return (struct quartiles){sorted[ROUNDS / 4], sorted[ROUNDS / 2], sorted[ROUNDS * 3 / 4]};
}

/* Finding the repeats that fill a sample is also the warm-up. */
static size_t enter(const struct race *race, struct tally *tallies)
{
    const struct contender *ours = race->contenders;
    size_t count = 0;

    for (const struct contender *each = ours; each < ours + MAX_CONTENDERS; each++) {
        if (!each->run)
            continue;
        struct tally *tally = &tallies[count++];
        *tally = (struct tally){each, 1};
        while (time_run(race, tally) < SAMPLE_NS)
            tally->repeats *= 2;
        if (each->answer && ours->answer &&
            each->answer(each->context) != ours->answer(ours->context)) {
            log_error("%s: %s and %s disagree", race->title, ours->name, each->name);
            exit(1);
        }
    }
    return count;
}

/* Adds a line to the file that $BENCH_RESULTS names, if any. results.py describes it. */
static void record(const char *title, const struct tally *ours, const struct tally *peer,
                   struct quartiles ratio)
{
    const char *path = getenv("BENCH_RESULTS");
    const char *our_name = ours->contender->name, *peer_name = peer->contender->name;

    if (!path)
        return;
    FILE *file = fopen(path, "ae");
    if (file)
        fprintf(file,
                "{\"title\": \"%s\", \"ours\": \"%s\", \"peer\": \"%s\", "
                "\"figures\": {\"%s\": %f, \"%s\": %f}, \"ratio\": [%f, %f, %f]}\n",
                title, our_name, peer_name, our_name, quartiles_of(ours->rates).median, peer_name,
                quartiles_of(peer->rates).median, ratio.median, ratio.low, ratio.high);
    if (!file || fclose(file) != 0) {
        log_error("%s: cannot be written", quoted(path));
        exit(1);
    }
}

/* Ratios are taken round by round, so that a change in the machine's load cancels out. */
static void report_ratio(const char *title, const struct tally *ours, const struct tally *peer)
{
    double ratios[ROUNDS];

    for (size_t round = 0; round < ROUNDS; round++)
        ratios[round] = ours->rates[round] / peer->rates[round];
    struct quartiles ratio = quartiles_of(ratios);
    printf("    %.2fx %s (%.2f-%.2f)\n", ratio.median, peer->contender->name, ratio.low,
           ratio.high);
    record(title, ours, peer, ratio);
}

size_t run_race(const struct race *race)
{
    struct tally tallies[MAX_CONTENDERS];
    size_t count = enter(race, tallies), best = 0;
    double best_rate = 0;

    for (size_t round = 0; round < ROUNDS; round++) {
        for (size_t i = 0; i < count; i++) {
            struct tally *tally = &tallies[(round + i) % count];
            uint64_t bytes = tally->contender->bytes ? tally->contender->bytes : race->bytes;

            tally->rates[round] = (double)bytes * tally->repeats / (double)time_run(race, tally);
        }
    }
    printf("%s\n", race->title);
    for (size_t i = 0; i < count; i++) {
        struct quartiles rate = quartiles_of(tallies[i].rates);

        printf("    %-28s %8.2f GB/s (%.2f-%.2f)\n", tallies[i].contender->name, rate.median,
               rate.low, rate.high);
        if (i && rate.median > best_rate) {
            best = i;
            best_rate = rate.median;
        }
    }
    if (!best)
        return 0;
    report_ratio(race->title, &tallies[0], &tallies[best]);
    return (size_t)(tallies[best].contender - race->contenders);
}

void not_measured(const char *what, const char *why)
{
    printf("%s\n    not measured: %s\n", what, why);
}

void must(int result, const struct error *error)
{
    if (result < 0) {
        log_error("%s", error->text);
        exit(1);
    }
}

void must_succeed(int result)
{
    if (result < 0) {
        log_error("%s", crcfs_error());
        exit(1);
    }
}

const char *missing_gpu(void)
{
    struct crcfs_options options = {sizeof(options), CRCFS_GPU, 1};
    struct crcfs_engine *engine;

    if (crcfs_open(&options, &engine) < 0)
        return crcfs_error();
    crcfs_close(engine);
    return NULL;
}

struct crcfs_engine *open_engine(unsigned kind, unsigned threads)
{
    struct crcfs_options options = {sizeof(options), kind, threads};
    struct crcfs_engine *engine;

    if (kind == CRCFS_AUTO && !missing_gpu())
        options.flags = CRCFS_START_GPU;
    must_succeed(crcfs_open(&options, &engine));
    return engine;
}

void *peer_function(const char *library, const char *symbol, const char *package)
{
    const char *peers = getenv("PEERS");
    AUTO_FREE char *path = path_join(peers ? peers : "", library);
    void *handle = dlopen(path, RTLD_NOW);
    void *function = handle ? dlsym(handle, symbol) : NULL;
    Dl_info info;

    if (function && dladdr(function, &info)) {
        AUTO_FREE char *file = realpath(info.dli_fname, NULL);
        printf("peer: %s from %s\n", symbol, file ? file : path);
    } else {
        printf(
            "absent: %s from %s; micromamba create -p DIR -c conda-forge %s, and PEERS=DIR/lib\n",
            symbol, library, package);
    }
    return function;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } parts[] = {
        {"cpu", bench_cpu}, {"sum", bench_sum}, {"gpu", bench_gpu}, {"engines", bench_engines}};

    setlinebuf(stdout);
    printf("CPU kernel: %s; %u cores. GPU: %s.\nMedians of %d rounds, with quartiles.\n",
           crc_kernel_name(), pipeline_default_threads(), gpu_build_description(), ROUNDS);
    for (int i = 1; i < argc; i++) {
        size_t part = 0;

        while (part < ARRAY_SIZE(parts) && strcmp(argv[i], parts[part].name) != 0)
            part++;
        if (part == ARRAY_SIZE(parts)) {
            log_error("%s is not cpu, sum, gpu or engines", quoted(argv[i]));
            return 2;
        }
        putchar('\n');
        parts[part].run();
    }
    return 0;
}
