/* The CUDA lane: on the stand-in for the driver, or with --real on a GPU. */
#include <errno.h>
#include <stdio.h>

#include "crc/lane.h"
#include "gpu/gpu.h"
#include "tests/unit/support/expect.h"

static int clear_faults(void **state)
{
    return unsetenv("FAKE_CUDA_FAIL") | unsetenv("FAKE_CUDA_WRONG") | unsetenv("FAKE_CUDA_SHARED");
}

static void fail_from(const char *function, unsigned call)
{
    AUTO_FREE char *setting = xasprintf("%s:%u", function, call);

    setenv("FAKE_CUDA_FAIL", setting, 1);
}

/* A pipeline that fell back to the CPU would give right sums too. */
static void close_after_gpu_did_all(struct pipeline *pipeline)
{
    struct pipeline_stats stats = pipeline_stats(pipeline);

    pipeline_close(pipeline);
    assert_true(stats.gpu_bytes > 0);
    assert_int_equal(stats.cpu_bytes, 0);
    assert_int_equal(stats.gpu_errors, 0);
}

static void every_short_size_is_right_at_every_alignment(void **state)
{
    struct pipeline *pipeline = must_open(ENGINE_GPU, 1, gpu_driver());
    const char *buffer = random_buffer(pipeline, 1);
    static struct span spans[2 * 1100];

    /* Adjacent spans stay adjacent on the device, so a filler sets the next one's alignment. */
    for (size_t alignment = 0; alignment < 16; alignment++) {
        size_t count = 0, offset = 0;

        for (size_t size = 0; size < 1100; size += size < 48 || size % 512 < 20 ? 1 : 13) {
            size_t filler = (alignment - offset) % 16;

            spans[count++] = (struct span){buffer + offset, filler};
            spans[count++] = (struct span){buffer + offset + filler, size};
            offset += filler + size;
        }
        assert_true(run_is_right(pipeline, SUMS_CRC, spans, count));
        assert_true(run_is_right(pipeline, SUM_BIT(alignment % 2), spans, count)); /* no pair */
    }
    close_after_gpu_did_all(pipeline);
}

static void many_callers_get_their_own_sums(void **state)
{
    struct pipeline *pipeline = must_open(ENGINE_GPU, 1, gpu_driver());
    uint64_t bytes = run_random_batches(pipeline, 8, 8);

    assert_int_equal(pipeline_stats(pipeline).gpu_bytes, bytes);
    close_after_gpu_did_all(pipeline);
}

static void the_largest_batches_fit(void **state)
{
    struct pipeline *pipeline = must_open(ENGINE_GPU, 1, gpu_driver());
    const char *buffer = random_buffer(pipeline, 2);
    size_t size = LANE_MAX_BYTES + 77;
    AUTO_FREE char *heap = random_fill(&(uint64_t){3}, xcalloc(size, 1), size);
    static struct span spans[LANE_MAX_SPANS + 1];

    /* The most padding, with the most bytes and tasks. */
    for (size_t i = 0; i < ARRAY_SIZE(spans); i++)
        spans[i] = (struct span){buffer + 2 * i, 1};
    spans[LANE_MAX_SPANS - 1] = (struct span){heap, LANE_MAX_BYTES - (LANE_MAX_SPANS - 1)};
    assert_true(run_is_right(pipeline, SUM_BIT(SUM_CRC64NVME), spans, ARRAY_SIZE(spans)));
    assert_true(run_is_right(pipeline, SUM_BIT(SUM_CRC32), &(struct span){heap, size}, 1));
    close_after_gpu_did_all(pipeline);
}

static void spans_may_run_from_one_buffer_into_the_next(void **state)
{
    struct pipeline *pipeline = must_open(ENGINE_GPU, 1, gpu_driver());
    const char *first = random_buffer(pipeline, 4), *second = random_buffer(pipeline, 5);
    struct span spans[] = {{second - 5000, 5000}, {second, 5000}, {second - 100, 200}};

    assert_ptr_equal(first + PIPELINE_BUFFER_SIZE, second);
    assert_true(run_is_right(pipeline, SUMS_CRC, spans, ARRAY_SIZE(spans)));
    close_after_gpu_did_all(pipeline);
}

static void chips_with_less_shared_memory_are_right(void **state)
{
    static const char *const limits[] = {"0", "65536", "101376"};

    for (size_t i = 0; i < ARRAY_SIZE(limits); i++) {
        setenv("FAKE_CUDA_SHARED", limits[i], 1);
        struct pipeline *pipeline = must_open(ENGINE_GPU, 1, gpu_driver());
        run_random_batches(pipeline, 1, 4);
        close_after_gpu_did_all(pipeline);
    }
}

/* The stand-in aborts if anything is left allocated. */
static void opening_survives_a_failure_of_each_call_in_turn(void **state)
{
    struct lane *lane;
    struct error error;
    unsigned call = 1;

    for (fail_from("any", call); gpu_driver()->open(&lane, &error) < 0; fail_from("any", ++call))
        assert_non_null(strstr(error.text, "injected"));
    gpu_driver()->close(lane);
    assert_true(call > 20);
}

static void a_gpu_that_miscounts_is_refused(void **state)
{
    struct pipeline_config config = {ENGINE_GPU, 1, gpu_driver()};
    struct pipeline *pipeline;
    struct error error;

    setenv("FAKE_CUDA_WRONG", "1", 1);
    assert_int_equal(pipeline_open(&config, &pipeline, &error), -EIO);
    assert_non_null(strstr(error.text, "wrong sum"));
}

static void a_failure_at_work_costs_one_log_line_and_no_sum(void **state)
{
    static const struct {
        const char *function;
        unsigned call; /* one that comes after those of opening */
    } faults[] = {{"cuMemHostRegister", 2},
                  {"cuMemcpyAsync", 30},
                  {"cuLaunchKernel", 16},
                  {"cuEventSynchronize", 17}};

    for (size_t i = 0; i < ARRAY_SIZE(faults); i++) {
        fail_from(faults[i].function, faults[i].call);
        struct pipeline *pipeline = must_open(ENGINE_GPU, 2, gpu_driver());
        pipeline_get_buffer(pipeline); /* the next is not pinned yet */

        capture_begin();
        uint64_t bytes = run_random_batches(pipeline, 4, 6);
        AUTO_FREE char *log = capture_end();
        struct pipeline_stats stats = pipeline_stats(pipeline);

        assert_non_null(strstr(log, "the GPU failed"));
        assert_string_equal(strchr(log, '\n'), "\n");
        assert_true(stats.gpu_errors > 0 && stats.cpu_bytes > 0);
        assert_int_equal(stats.cpu_bytes + stats.gpu_bytes, bytes);
        pipeline_close(pipeline);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest on_any_gpu[] = {
        cmocka_unit_test(every_short_size_is_right_at_every_alignment),
        cmocka_unit_test(many_callers_get_their_own_sums),
        cmocka_unit_test(the_largest_batches_fit),
        cmocka_unit_test(spans_may_run_from_one_buffer_into_the_next),
    };
    const struct CMUnitTest on_the_stand_in[] = {
        cmocka_unit_test_teardown(chips_with_less_shared_memory_are_right, clear_faults),
        cmocka_unit_test_teardown(opening_survives_a_failure_of_each_call_in_turn, clear_faults),
        cmocka_unit_test_teardown(a_gpu_that_miscounts_is_refused, clear_faults),
        cmocka_unit_test_teardown(a_failure_at_work_costs_one_log_line_and_no_sum, clear_faults),
    };

    if (argc > 1 && strcmp(argv[1], "--real") == 0)
        return cmocka_run_group_tests(on_any_gpu, NULL, NULL) != 0;
    if (!gpu_driver()->run) {
        puts("[  SKIPPED ] the GPU's tests: this build has no CUDA kernels");
        return 0;
    }
    return !load_stand_in(argv[0]) || cmocka_run_group_tests(on_any_gpu, NULL, NULL) ||
           cmocka_run_group_tests(on_the_stand_in, NULL, NULL);
}
