/*
 * libcrcfs.a with a GPU, as a CUDA program would use it: on the stand-in for the driver, or with
 * --real on a GPU.
 */
#include <dlfcn.h>
#include <stdio.h>

#include "crc/lane.h"
#include "gpu/gpu.h"
#include "tests/unit/support/faults.h"
#include "tests/unit/support/oracle.h"

#define NOISE_SIZE (5 * MIB)
#define MAX_SPANS 80000
#define NON_BLOCKING 1

/* Declared here, so that this builds without cuda.h. Each returns 0 for success. */
static struct {
    int (*cuInit)(unsigned flags);
    int (*cuCtxCreate_v2)(void **context, unsigned flags, int device);
    int (*cuCtxDestroy_v2)(void *context);
    int (*cuCtxGetCurrent)(void **context);
    int (*cuCtxPushCurrent_v2)(void *context);
    int (*cuCtxPopCurrent_v2)(void **context);
    int (*cuStreamCreate)(void **stream, unsigned flags);
    int (*cuStreamSynchronize)(void *stream);
    int (*cuStreamDestroy_v2)(void *stream);
    int (*cuMemAlloc_v2)(void *address, size_t size);
    int (*cuMemFree_v2)(void *address);
    int (*cuMemHostAlloc)(void *memory, size_t size, unsigned flags);
    int (*cuMemFreeHost)(void *memory);
    int (*cuMemcpyAsync)(void *to, const void *from, size_t size, void *stream);
} cuda;

#define LOAD(function) (cuda.function = dlsym(driver, #function))
#define CUDA(function, ...) assert_int_equal(cuda.function(__VA_ARGS__), 0)

struct memory {
    struct crcfs_span spans[MAX_SPANS];
    uint64_t values[3 * MAX_SPANS + 1];
    char data[NOISE_SIZE];
};

/* A context of the program's own, which is left current. */
struct program {
    void *context, *stream;
    struct memory *pinned, *device;
};

static struct program begin_program(void)
{
    struct program p;

    CUDA(cuCtxCreate_v2, &p.context, 0, 0);
    CUDA(cuStreamCreate, &p.stream, NON_BLOCKING);
    CUDA(cuMemHostAlloc, &p.pinned, sizeof(*p.pinned), 0);
    CUDA(cuMemAlloc_v2, &p.device, sizeof(*p.device));
    memset(p.pinned, 0xff, sizeof(*p.pinned));
    random_fill(&(uint64_t){1}, p.pinned->data, NOISE_SIZE);
    return p;
}

/* The stand-in aborts if the library has left anything in the context. */
static void end_program(const struct program *p)
{
    CUDA(cuMemFree_v2, p->device);
    CUDA(cuMemFreeHost, p->pinned);
    CUDA(cuStreamDestroy_v2, p->stream);
    CUDA(cuCtxDestroy_v2, p->context);
}

static void *current_context(void)
{
    void *context;

    CUDA(cuCtxGetCurrent, &context);
    return context;
}

/* Nothing waits between the upload, the sums and the download, so only their order can be right. */
static int sum_on_device(struct crcfs_engine *engine, const struct program *p, unsigned sums,
                         size_t count)
{
    struct memory *host = p->pinned, *device = p->device;
    const uint64_t *value = host->values;

    memset(host->values, 0xff, sizeof(host->values));
    CUDA(cuMemcpyAsync, device, host, sizeof(*host), p->stream);
    int err = crcfs_sum_device(engine, sums, device->spans, count, device->values, p->stream);
    if (err)
        return err;
    CUDA(cuMemcpyAsync, host->values, device->values, sizeof(host->values), p->stream);
    CUDA(cuStreamSynchronize, p->stream);
    for (const struct crcfs_span *span = host->spans; span < host->spans + count; span++) {
        size_t offset = span->size ? (size_t)((const char *)span->data - device->data) : 0;

        value = assert_values(value, sums, host->data + offset, span->size);
    }
    assert_int_equal(*value, UINT64_MAX);
    return 0;
}

static void set_span(const struct program *p, size_t index, size_t offset, size_t size)
{
    p->pinned->spans[index] = (struct crcfs_span){size ? p->device->data + offset : NULL, size};
}

static void every_set_of_crcs_is_right_on_spans_of_mixed_lengths(void **state)
{
    struct crcfs_engine *engine = open_engine(CRCFS_CPU, 1, 0);
    struct program p = begin_program();
    uint64_t seed = 1;

    for (unsigned sums = 1; sums <= ALL_CRCS; sums++) {
        for (size_t i = 0; i < 200; i++)
            set_span(&p, i, random_below(&seed, MIB), random_size(&seed, 18));
        assert_int_equal(sum_on_device(engine, &p, sums, 200), 0);
    }
    crcfs_close(engine);
    end_program(&p);
}

static void a_long_span_is_shared_among_warps_however_many_are_beside_it(void **state)
{
    static const size_t counts[] = {1, 2, 97, 500, MAX_SPANS};
    static const size_t sizes[] = {NOISE_SIZE - 3, 65537, 2 * MIB, MIB + 15, 300000};
    struct crcfs_engine *engine = open_engine(CRCFS_CPU, 1, 0);
    struct program p = begin_program();

    for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
        for (size_t s = 0; s < counts[i]; s++)
            set_span(&p, s, s + 3, s == counts[i] / 2 ? sizes[i] : s % 19);
        unsigned sums = counts[i] == MAX_SPANS ? CRCFS_CRC32 : ALL_CRCS;
        assert_int_equal(sum_on_device(engine, &p, sums, counts[i]), 0);
    }
    crcfs_close(engine);
    end_program(&p);
}

static void pinned_memory_is_summed_in_place_on_the_default_stream(void **state)
{
    struct crcfs_engine *engine = open_engine(CRCFS_CPU, 1, 0);
    struct program p = begin_program();
    struct memory *host = p.pinned;

    host->spans[0] = (struct crcfs_span){host->data + 1, 300000};
    assert_int_equal(crcfs_sum_device(engine, ALL_CRCS, host->spans, 1, host->values, NULL), 0);
    CUDA(cuStreamSynchronize, NULL);
    assert_values(host->values, ALL_CRCS, host->data + 1, 300000);
    crcfs_close(engine);
    end_program(&p);
}

static void each_stream_is_served_in_its_context_and_the_threads_stays_current(void **state)
{
    struct program first = begin_program(), second = begin_program();
    struct crcfs_engine *engine = open_engine(CRCFS_GPU, 1, 0);
    struct memory *host = first.pinned;
    void *context;

    assert_ptr_equal(current_context(), second.context);
    set_span(&second, 0, 0, 5000);
    assert_int_equal(sum_on_device(engine, &second, CRCFS_CRC32, 1), 0);
    host->spans[0] = (struct crcfs_span){host->data, 999};
    assert_int_equal(crcfs_sum_device(engine, 1, host->spans, 1, host->values, first.stream), 0);
    assert_ptr_equal(current_context(), second.context);

    crcfs_close(engine); /* which waits */
    assert_values(host->values, CRCFS_CRC32, host->data, 999);
    CUDA(cuCtxPopCurrent_v2, &context);
    assert_ptr_equal(context, second.context);
    CUDA(cuCtxPushCurrent_v2, context);
    end_program(&second);
    end_program(&first);
}

static void ordinary_memory_and_a_thread_with_no_context_are_refused(void **state)
{
    struct crcfs_engine *engine = open_engine(CRCFS_CPU, 1, 0);
    struct crcfs_span span = {0};
    uint64_t value;

    assert_refused(crcfs_sum_device(engine, 1, &span, 1, &value, NULL), EIO, "cuStreamGetCtx");

    struct program p = begin_program();
    assert_refused(crcfs_sum_device(engine, 1, &span, 1, p.device->values, NULL), EFAULT, "spans");
    assert_refused(crcfs_sum_device(engine, 1, p.device->spans, 1, &value, NULL), EFAULT, "values");
    set_span(&p, 0, 0, 100);
    assert_int_equal(sum_on_device(engine, &p, CRCFS_CRC32, 1), 0);
    crcfs_close(engine);
    end_program(&p);
}

static void the_gpu_engine_sums_buffers_and_ranges_there(void **state)
{
    struct crcfs_engine *engine = open_engine(CRCFS_GPU, 2, CRCFS_MAP_FILES);
    size_t size = 9 * MIB + 1;
    AUTO_FREE char *noise = random_fill(&(uint64_t){1}, xcalloc(size, 1), size);
    AUTO_CLOSE int fd = file_of(noise, size);
    struct crcfs_range range = {fd, .length = CRCFS_TO_END};
    uint64_t values[4];
    void *buffer;

    assert_int_equal(crcfs_get_buffer(engine, &buffer), 0);
    struct crcfs_span span = {memcpy(buffer, noise, CRCFS_BUFFER_SIZE), CRCFS_BUFFER_SIZE};
    assert_int_equal(crcfs_sum(engine, ALL_SUMS, &span, 1, values), 0);
    assert_values(values, ALL_SUMS, noise, CRCFS_BUFFER_SIZE);
    crcfs_put_buffer(engine, buffer);

    for (unsigned more = 0; more <= CRCFS_XXH3; more += CRCFS_XXH3) {
        assert_int_equal(crcfs_sum_ranges(engine, CRCFS_CRC32 | more, &range, 1, values), 0);
        assert_values(values, CRCFS_CRC32 | more, noise, size);
    }
    assert_int_equal(counted(engine, CRCFS_GPU_BYTES), CRCFS_BUFFER_SIZE + 2 * size);
    assert_int_equal(counted(engine, CRCFS_CPU_BYTES), 0);
    crcfs_close(engine);
}

/* ---- On the stand-in alone ---- */

static void inject(const char *variable, const char *value)
{
    setenv(variable, value, 1);
    cuda.cuInit(0);
}

static int clear_faults(void **state)
{
    return unsetenv("FAKE_CUDA_FAIL") | unsetenv("FAKE_CUDA_WRONG") | cuda.cuInit(0);
}

static void the_call_returns_before_the_kernel_has_run(void **state)
{
    struct crcfs_engine *engine = open_engine(CRCFS_CPU, 1, 0);
    struct program p = begin_program();
    struct memory *host = p.pinned;

    host->spans[0] = (struct crcfs_span){host->data, 10};
    assert_int_equal(crcfs_sum_device(engine, 1, host->spans, 1, host->values, p.stream), 0);
    assert_int_equal(host->values[0], UINT64_MAX);
    CUDA(cuStreamSynchronize, p.stream);
    assert_values(host->values, CRCFS_CRC32, host->data, 10);
    crcfs_close(engine);
    end_program(&p);
}

static void a_device_that_miscounts_is_refused(void **state)
{
    struct crcfs_engine *engine = open_engine(CRCFS_CPU, 1, 0);
    struct program p = begin_program();

    inject("FAKE_CUDA_WRONG", "1");
    assert_refused(sum_on_device(engine, &p, CRCFS_CRC32, 1), EIO, "wrong sum");
    crcfs_close(engine);
    end_program(&p);
}

static void a_failure_of_each_call_in_turn_is_returned_and_leaves_nothing(void **state)
{
    struct program p = begin_program();
    struct memory *host = p.pinned;
    unsigned call = 1; /* that is cuInit() */

    host->spans[0] = (struct crcfs_span){host->data, 10};
    for (int err = -1; err;) {
        struct crcfs_engine *engine = open_engine(CRCFS_CPU, 1, 0);
        AUTO_FREE char *setting = xasprintf("any:%u", ++call);

        inject("FAKE_CUDA_FAIL", setting);
        err = crcfs_sum_device(engine, 1, host->spans, 1, host->values, p.stream);
        assert_true(!err || strstr(crcfs_error(), "injected"));
        assert_ptr_equal(current_context(), p.context);
        clear_faults(NULL);
        crcfs_close(engine);
    }
    assert_true(call > 20);
    end_program(&p);
}

static void use_both_paths(void *program)
{
    struct crcfs_options options = {sizeof(options), CRCFS_GPU, 1};
    struct crcfs_engine *engine;
    int err = crcfs_open(&options, &engine);

    if (!err)
        err = sum_on_device(engine, program, CRCFS_CRC32, 1);
    assert_true(!err || err == -ENOMEM || err == -EAGAIN);
    crcfs_close(engine);
}

static void lack_of_memory_or_threads_is_an_error(void **state)
{
    struct program p = begin_program();

    set_span(&p, 0, 0, 100);
    assert_true(fail_each_allocation(use_both_paths, &p) >= 15);
    end_program(&p);
}

static void count_line(void *lines, const char *text)
{
    *(atomic_uint *)lines += strstr(text, "the GPU failed") ? 1 : 100;
}

static void a_gpu_that_fails_amid_ranges_costs_one_call_of_the_log_and_no_sum(void **state)
{
    size_t size = 7 * MIB;
    AUTO_FREE char *noise = random_fill(&(uint64_t){1}, xcalloc(size, 1), size);
    AUTO_CLOSE int fd = file_of(noise, size);
    atomic_uint lines = 0;
    struct crcfs_options options = {sizeof(options), CRCFS_GPU, 4, 0, count_line, &lines};
    struct crcfs_engine *engine;
    struct crcfs_range ranges[8];
    uint64_t values[ARRAY_SIZE(ranges)];

    for (size_t i = 0; i < ARRAY_SIZE(ranges); i++)
        ranges[i] = (struct crcfs_range){fd, .offset = i, .length = size - 8};
    setenv("FAKE_CUDA_FAIL", "cuLaunchKernel:16", 1);
    assert_int_equal(crcfs_open(&options, &engine), 0);
    capture_begin();
    int err = crcfs_sum_ranges(engine, CRCFS_CRC32, ranges, ARRAY_SIZE(ranges), values);
    AUTO_FREE char *printed = capture_end();

    assert_int_equal(err, 0);
    for (size_t i = 0; i < ARRAY_SIZE(ranges); i++)
        assert_values(&values[i], CRCFS_CRC32, noise + i, size - 8);
    assert_string_equal(printed, "");
    assert_true(counted(engine, CRCFS_GPU_ERRORS) > 0);
    assert_int_equal(counted(engine, CRCFS_CPU_BYTES) + counted(engine, CRCFS_GPU_BYTES),
                     ARRAY_SIZE(ranges) * (size - 8));
    crcfs_close(engine);
    assert_int_equal(lines, 1);
}

/* ---- Without CUDA ---- */

static void a_build_without_cuda_says_so(void **state)
{
    struct crcfs_engine *engine;
    struct crcfs_span span = {0};
    uint64_t value;

    assert_refused(
        crcfs_open(&(struct crcfs_options){sizeof(struct crcfs_options), CRCFS_GPU}, &engine),
        ENODEV, "no CUDA");
    engine = open_engine(CRCFS_AUTO, 0, 0);
    assert_refused(crcfs_sum_device(engine, 1, &span, 1, &value, NULL), ENODEV, "no CUDA");
    crcfs_close(engine);
}

static bool load_cuda(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    bool loaded = driver && LOAD(cuInit) && LOAD(cuCtxCreate_v2) && LOAD(cuCtxDestroy_v2) &&
                  LOAD(cuCtxGetCurrent) && LOAD(cuCtxPushCurrent_v2) && LOAD(cuCtxPopCurrent_v2) &&
                  LOAD(cuStreamCreate) && LOAD(cuStreamSynchronize) && LOAD(cuStreamDestroy_v2) &&
                  LOAD(cuMemAlloc_v2) && LOAD(cuMemFree_v2) && LOAD(cuMemHostAlloc) &&
                  LOAD(cuMemFreeHost) && LOAD(cuMemcpyAsync);

    if (loaded && cuda.cuInit(0) == 0)
        return true;
    fprintf(stderr, "%s\n", loaded ? "CUDA does not start" : dlerror());
    return false;
}

#define with_faults(test) cmocka_unit_test_teardown(test, clear_faults)

int main(int argc, char **argv)
{
    const struct CMUnitTest on_any_gpu[] = {
        cmocka_unit_test(every_set_of_crcs_is_right_on_spans_of_mixed_lengths),
        cmocka_unit_test(a_long_span_is_shared_among_warps_however_many_are_beside_it),
        cmocka_unit_test(pinned_memory_is_summed_in_place_on_the_default_stream),
        cmocka_unit_test(each_stream_is_served_in_its_context_and_the_threads_stays_current),
        cmocka_unit_test(ordinary_memory_and_a_thread_with_no_context_are_refused),
        cmocka_unit_test(the_gpu_engine_sums_buffers_and_ranges_there),
    };
    const struct CMUnitTest on_the_stand_in[] = {
        cmocka_unit_test(the_call_returns_before_the_kernel_has_run),
        with_faults(a_device_that_miscounts_is_refused),
        with_faults(a_failure_of_each_call_in_turn_is_returned_and_leaves_nothing),
        cmocka_unit_test(lack_of_memory_or_threads_is_an_error),
        with_faults(a_gpu_that_fails_amid_ranges_costs_one_call_of_the_log_and_no_sum),
    };
    const struct CMUnitTest without_cuda[] = {cmocka_unit_test(a_build_without_cuda_says_so)};

    if (argc > 1 && strcmp(argv[1], "--real") == 0)
        return !load_cuda() || cmocka_run_group_tests(on_any_gpu, NULL, NULL);
    if (!gpu_driver()->run)
        return cmocka_run_group_tests(without_cuda, NULL, NULL) != 0;
    return !load_stand_in(argv[0]) || !load_cuda() ||
           cmocka_run_group_tests(on_any_gpu, NULL, NULL) ||
           cmocka_run_group_tests(on_the_stand_in, NULL, NULL);
}
