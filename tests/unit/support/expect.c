#include "tests/unit/support/expect.h"

#include <dlfcn.h>
#include <libgen.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/path.h"

#define MAX_SPANS 24
#define MAX_CAPTURE 4096

struct caller {
    pthread_t thread;
    struct pipeline *pipeline;
    uint64_t seed, bytes;
    unsigned rounds, wrong;
};

static int real_stderr;

struct pipeline *must_open(enum engine engine, unsigned threads, const struct lane_driver *gpu)
{
    struct pipeline *pipeline = NULL;
    struct error error = {""};

    pipeline_open(&(struct pipeline_config){engine, threads, gpu}, &pipeline, &error);
    assert_string_equal(error.text, "");
    return pipeline;
}

bool run_is_right(struct pipeline *pipeline, sum_set set, struct span *spans, size_t count)
{
    for (size_t i = 0; i < count; i++)
        memset(&spans[i].sums, 0xa5, sizeof(spans[i].sums));
    pipeline_run(pipeline, set, spans, count);
    for (size_t i = 0; i < count; i++) {
        struct sums right = sums_compute(set, spans[i].data, spans[i].size);
        if (memcmp(&right, &spans[i].sums, sizeof(right)) != 0)
            return false;
    }
    return true;
}

char *random_buffer(struct pipeline *pipeline, uint64_t seed)
{
    return random_fill(&seed, pipeline_get_buffer(pipeline), PIPELINE_BUFFER_SIZE);
}

static void *caller_main(void *argument)
{
    struct caller *caller = argument;
    uint64_t *seed = &caller->seed;
    char *lent = random_buffer(caller->pipeline, *seed);
    AUTO_FREE char *heap = random_fill(seed, xcalloc(MIB, 1), MIB);

    for (unsigned round = 0; round < caller->rounds; round++) {
        struct span spans[MAX_SPANS];
        size_t count = random_below(seed, MAX_SPANS + 1), end = 0;
        bool mixed = random_below(seed, 2);

        for (size_t i = 0; i < count; i++) {
            size_t size = random_size(seed, 20);
            bool adjacent = end + size <= MIB && random_below(seed, 2);
            size_t offset = adjacent ? end : random_below(seed, MIB - size);

            spans[i] = (struct span){(mixed && random_below(seed, 2) ? heap : lent) + offset, size};
            end = offset + size;
            caller->bytes += size;
        }
        /* Each set that holds a CRC. */
        sum_set set = (1 + random_below(seed, SUMS_CRC)) | (round % 4 ? 0 : SUM_BIT(SUM_XXH3));
        caller->wrong += !run_is_right(caller->pipeline, set, spans, count);
    }
    pipeline_put_buffer(caller->pipeline, lent);
    return NULL;
}

uint64_t run_random_batches(struct pipeline *pipeline, unsigned callers, unsigned rounds)
{
    AUTO_FREE struct caller *all = xcalloc(callers, sizeof(*all));
    uint64_t bytes = 0, wrong = 0;

    for (unsigned i = 0; i < callers; i++) {
        all[i] = (struct caller){.pipeline = pipeline, .seed = i, .rounds = rounds};
        assert_int_equal(pthread_create(&all[i].thread, NULL, caller_main, &all[i]), 0);
    }
    for (unsigned i = 0; i < callers; i++) {
        pthread_join(all[i].thread, NULL);
        bytes += all[i].bytes;
        wrong += all[i].wrong;
    }
    assert_int_equal(wrong, 0);
    return bytes;
}

void capture_begin(void)
{
    AUTO_CLOSE int file = memfd_create("stderr", 0);

    real_stderr = dup(STDERR_FILENO);
    assert_int_equal(dup2(file, STDERR_FILENO), STDERR_FILENO);
}

char *capture_end(void)
{
    char *text = xcalloc(MAX_CAPTURE + 1, 1);
    ssize_t length = pread_full(STDERR_FILENO, text, MAX_CAPTURE, 0);

    dup2(real_stderr, STDERR_FILENO);
    close(real_stderr);
    assert_true(length >= 0);
    return text;
}

bool load_stand_in(char *program)
{
    AUTO_FREE char *path = path_join(dirname(program), "fake-cuda/libcuda.so.1");

    if (dlopen(path, RTLD_NOW))
        return true;
    fprintf(stderr, "%s\n", dlerror());
    return false;
}
