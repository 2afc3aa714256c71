/* The pipeline and its scheduler, with a lane that sums on the CPU and misbehaves on request. */
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

#include "crc/costs.h"
#include "crc/lane.h"
#include "tests/unit/support/expect.h"

#define CRC32 SUM_BIT(SUM_CRC32)
#define DEADLINE_NS (60 * NS_PER_S)
#define CROWD 12

static struct lane {
    int open_result;
    atomic_bool lies, fails, stalls, guesses;
    atomic_uint opens, closes, runs, breaches;
    atomic_size_t most_spans;
    atomic_bool in_use[LANE_STREAMS];
} lane;

static int lane_open(struct lane **out, struct error *error)
{
    lane.opens++;
    if (lane.open_result < 0)
        return fail(error, lane.open_result, "switched off");
    *out = &lane;
    return 0;
}

static void lane_close(struct lane *self)
{
    self->closes++;
}

static int lane_pin(struct lane *self, void *buffer, struct error *error)
{
    self->breaches += (uintptr_t)buffer % PIPELINE_BUFFER_SIZE != 0;
    return 0;
}

/* A lane that `guesses` skips CRC-32 alone, by which it is timed, and so seems as fast as a GPU. */
static int lane_run(struct lane *self, unsigned stream, struct lane_batch *batch,
                    struct error *error)
{
    uint64_t bytes = 0;

    self->runs++;
    self->breaches += atomic_exchange(&self->in_use[stream], true);
    while (self->stalls)
        sleep_ms(1);
    for (size_t i = 0; i < batch->count; i++) {
        struct span *span = &batch->spans[i];

        if (!self->guesses || batch->set != CRC32)
            span->sums = sums_compute(batch->set, span->data, span->size);
        for_each_sum(id, batch->set)
            span->sums.value[id] ^= self->fails || (self->lies && id == SUM_CRC32C);
        self->breaches += span->size == 0;
        bytes += span->size;
    }
    self->breaches += !bytes || bytes > LANE_MAX_BYTES || !batch->set || batch->set & ~SUMS_CRC;
    if (batch->count > self->most_spans)
        self->most_spans = batch->count;
    self->in_use[stream] = false;
    return self->fails ? fail(error, -EIO, "on fire") : 0;
}

static const struct lane_driver driver = {lane_open, lane_close, lane_pin, lane_run};

static int reset_lane(void **state)
{
    lane = (struct lane){0};
    return 0;
}

static int check_lane_contract(void **state)
{
    return lane.breaches || lane.closes != (lane.open_result ? 0 : lane.opens) ? -1 : 0;
}

/* Callers that each run one batch, or run it again and again until told to stop. */
struct crowd {
    struct pipeline *pipeline;
    struct span span;
    atomic_bool repeat;
    atomic_uint started, wrong;
    pthread_t threads[CROWD];
};

static void *crowd_main(void *argument)
{
    struct crowd *crowd = argument;
    struct span span = crowd->span;

    crowd->started++;
    do {
        pipeline_run(crowd->pipeline, SUMS_CRC, &span, 1);
        crowd->wrong += memcmp(&span.sums, &crowd->span.sums, sizeof(span.sums)) != 0;
    } while (crowd->repeat);
    return NULL;
}

static void crowd_start(struct crowd *crowd)
{
    crowd->span.sums = sums_compute(SUMS_CRC, crowd->span.data, crowd->span.size);
    for (size_t i = 0; i < CROWD; i++)
        assert_int_equal(pthread_create(&crowd->threads[i], NULL, crowd_main, crowd), 0);
    while (crowd->started < CROWD)
        sleep_ms(1);
}

static void crowd_stop(struct crowd *crowd)
{
    crowd->repeat = false;
    for (size_t i = 0; i < CROWD; i++)
        pthread_join(crowd->threads[i], NULL);
    assert_int_equal(crowd->wrong, 0);
}

static void every_engine_gives_the_same_sums_and_counts_each_byte_once(void **state)
{
    for (enum engine engine = ENGINE_AUTO; engine <= ENGINE_GPU; engine++) {
        for (unsigned threads = 1; threads <= 4; threads += 3) {
            struct pipeline *pipeline = must_open(engine, threads, &driver);
            uint64_t bytes = run_random_batches(pipeline, 8, 12);
            struct pipeline_stats stats = pipeline_stats(pipeline);

            assert_int_equal(stats.cpu_bytes + stats.gpu_bytes, bytes);
            if (engine != ENGINE_AUTO)
                assert_int_equal(engine == ENGINE_GPU ? stats.cpu_bytes : stats.gpu_bytes, 0);
            pipeline_close(pipeline);
        }
    }
}

static void long_spans_and_long_batches_are_cut_and_combined(void **state)
{
    size_t size = 3 * LANE_MAX_BYTES + 12345, count = 3 * (size_t)LANE_MAX_SPANS;
    AUTO_FREE char *data = random_fill(&(uint64_t){1}, xcalloc(size, 1), size);
    AUTO_FREE struct span *spans = xcalloc(count, sizeof(*spans));

    for (size_t i = 1; i < count; i++)
        spans[i] = (struct span){data + i, i % 100};
    spans[count / 2] = (struct span){data + 1, size - 1};
    for (enum engine engine = ENGINE_CPU; engine <= ENGINE_GPU; engine++) {
        struct pipeline *pipeline = must_open(engine, 4, &driver);

        assert_true(run_is_right(pipeline, SUMS_CRC, spans, count));
        assert_true(run_is_right(pipeline, SUMS_ALL, spans, 1));
        assert_true(run_is_right(pipeline, 0, spans, count));
        pipeline_close(pipeline);
    }
}

static void comparing_times_each_hash(void **state)
{
    struct hash_times times = {0};
    struct pipeline_config config = {ENGINE_CPU, 1, .times = &times};
    struct pipeline *pipeline;
    struct error error;

    assert_int_equal(pipeline_open(&config, &pipeline, &error), 0);
    struct span span = {random_buffer(pipeline, 1), MIB};
    assert_true(run_is_right(pipeline, SUMS_CRC, &span, 1));
    assert_true(run_is_right(pipeline, CRC32 | SUM_BIT(SUM_XXH3), &span, 1));
    assert_int_equal(times.bytes[SUM_CRC32], MIB);
    assert_true(times.ns[SUM_CRC32] && times.ns[SUM_XXH3]);
    assert_int_equal(times.ns[SUM_CRC32C], 0);
    pipeline_close(pipeline);
}

static void buffers_are_aligned_distinct_and_reused(void **state)
{
    struct pipeline *pipeline = must_open(ENGINE_CPU, 1, NULL);
    size_t *buffers[150], last = PIPELINE_BUFFER_SIZE / sizeof(size_t) - 1;

    for (size_t i = 0; i < ARRAY_SIZE(buffers); i++) {
        buffers[i] = pipeline_get_buffer(pipeline);
        assert_int_equal((uintptr_t)buffers[i] % PIPELINE_BUFFER_ALIGN, 0);
        buffers[i][0] = buffers[i][last] = i;
    }
    for (size_t i = ARRAY_SIZE(buffers); i-- > 0;) {
        assert_true(buffers[i][0] == i && buffers[i][last] == i);
        pipeline_put_buffer(pipeline, buffers[i]);
    }
    assert_ptr_equal(pipeline_get_buffer(pipeline), buffers[0]);
    pipeline_close(pipeline);
}

static void the_gpu_engine_refuses_a_lane_that_is_absent_or_wrong(void **state)
{
    struct pipeline_config config = {ENGINE_GPU};
    struct pipeline *pipeline;
    struct error error;

    assert_int_equal(pipeline_open(&config, &pipeline, &error), -ENODEV);
    config.gpu = &driver;
    lane.lies = true;
    assert_int_equal(pipeline_open(&config, &pipeline, &error), -EIO);
    assert_non_null(strstr(error.text, "wrong sum"));
}

static void waiting_callers_share_a_launch(void **state)
{
    struct crowd crowd = {must_open(ENGINE_GPU, 1, &driver), {"123456789", 9}};

    lane.most_spans = 0;
    lane.stalls = true;
    crowd_start(&crowd);
    sleep_ms(200);
    lane.stalls = false;
    crowd_stop(&crowd);
    assert_true(lane.most_spans > 1);
    assert_in_range(pipeline_stats(crowd.pipeline).gpu_batches, 1, CROWD - 1);
    pipeline_close(crowd.pipeline);
}

static void after_a_gpu_error_the_cpu_takes_over_with_one_log_line(void **state)
{
    struct pipeline *pipeline = must_open(ENGINE_GPU, 2, &driver);
    unsigned runs_before = lane.runs;

    lane.fails = true;
    capture_begin();
    uint64_t bytes = run_random_batches(pipeline, 8, 10);
    AUTO_FREE char *log = capture_end();

    assert_string_equal(log, "test_pipeline: the GPU failed: on fire; "
                             "summing on the CPU from now on\n");
    assert_int_equal(pipeline_stats(pipeline).cpu_bytes, bytes);
    assert_in_range(pipeline_stats(pipeline).gpu_errors, 1, LANE_STREAMS);
    assert_in_range(lane.runs - runs_before, 1, LANE_STREAMS);
    pipeline_close(pipeline);
}

static void a_short_job_never_starts_the_gpu(void **state)
{
    struct crowd crowd = {must_open(ENGINE_AUTO, 1, &driver)};

    crowd.span = (struct span){random_buffer(crowd.pipeline, 1), MIB};
    crowd_start(&crowd);
    crowd_stop(&crowd);
    pipeline_close(crowd.pipeline);
    assert_int_equal(lane.opens, 0);
}

static void a_crowded_cpu_starts_the_gpu_and_works_on_meanwhile(void **state)
{
    struct crowd crowd = {must_open(ENGINE_AUTO, 1, &driver), .repeat = true};
    int64_t deadline = monotonic_ns() + DEADLINE_NS;

    crowd.span = (struct span){random_buffer(crowd.pipeline, 1), PIPELINE_BUFFER_SIZE};
    lane.stalls = lane.guesses = true;
    crowd_start(&crowd);
    while (!lane.runs && monotonic_ns() < deadline)
        sleep_ms(5);
    uint64_t enough = pipeline_stats(crowd.pipeline).cpu_bytes + 64 * MIB;
    while (pipeline_stats(crowd.pipeline).cpu_bytes < enough && monotonic_ns() < deadline)
        sleep_ms(5);
    lane.stalls = false;
    while (!pipeline_stats(crowd.pipeline).gpu_bytes && monotonic_ns() < deadline)
        sleep_ms(5);
    crowd_stop(&crowd);

    assert_true(monotonic_ns() < deadline);
    assert_int_equal(lane.opens, 1);
    pipeline_close(crowd.pipeline);
}

static void auto_spills_neither_beside_a_free_seat_nor_from_the_heap(void **state)
{
    AUTO_FREE char *heap = xcalloc(PIPELINE_BUFFER_SIZE, 1);
    struct error error;

    lane.guesses = true;
    for (int from_heap = 0; from_heap <= 1; from_heap++) {
        struct crowd crowd = {must_open(ENGINE_AUTO, from_heap ? 1 : PIPELINE_MAX_THREADS, &driver),
                              .repeat = true};

        assert_int_equal(pipeline_start_gpu(crowd.pipeline, &error), 0);
        crowd.span = (struct span){from_heap ? heap : random_buffer(crowd.pipeline, 1), MIB};
        crowd_start(&crowd);
        sleep_ms(100);
        crowd_stop(&crowd);
        assert_int_equal(pipeline_stats(crowd.pipeline).gpu_bytes, 0);
        pipeline_close(crowd.pipeline);
    }
}

static void auto_works_on_without_a_gpu(void **state)
{
    struct pipeline *pipeline = must_open(ENGINE_AUTO, 1, &driver);
    struct error error;

    lane.open_result = -ENODEV;
    assert_int_equal(pipeline_start_gpu(pipeline, &error), -ENODEV);
    uint64_t bytes = run_random_batches(pipeline, 4, 10);
    assert_int_equal(pipeline_stats(pipeline).cpu_bytes, bytes);
    assert_int_equal(pipeline_stats(pipeline).gpu_errors, 0);
    pipeline_close(pipeline);
}

static void the_gpu_gets_only_a_share_that_pays(void **state)
{
    struct costs costs = {.gpu = {.trip_ns = 40e3, .byte_ns = 0.02}};
    struct backlog large = {20 * MIB, 20 * MIB * 0.05}, small = {MIB, MIB * 0.05};
    uint64_t share = costs_gpu_share(&costs, large, 0);

    assert_in_range(share, 5 * MIB, 8 * MIB);
    assert_in_range(costs_gpu_share(&costs, large, 16 * MIB), 1, share - 1);
    assert_int_equal(costs_gpu_share(&costs, small, 0), 0);

    costs_observe_gpu(&costs, MIB, NS_PER_S);
    assert_in_range(costs_gpu_share(&costs, large, 0), share * 9 / 10, share);
    for (int i = 0; i < 100; i++)
        costs_observe_gpu(&costs, MIB, NS_PER_S);
    assert_int_equal(costs_gpu_share(&costs, large, 0), 0);
}

#define with_lane(test) cmocka_unit_test_setup_teardown(test, reset_lane, check_lane_contract)

int main(void)
{
    const struct CMUnitTest tests[] = {
        with_lane(every_engine_gives_the_same_sums_and_counts_each_byte_once),
        with_lane(long_spans_and_long_batches_are_cut_and_combined),
        cmocka_unit_test(comparing_times_each_hash),
        cmocka_unit_test(buffers_are_aligned_distinct_and_reused),
        with_lane(the_gpu_engine_refuses_a_lane_that_is_absent_or_wrong),
        with_lane(waiting_callers_share_a_launch),
        with_lane(after_a_gpu_error_the_cpu_takes_over_with_one_log_line),
        with_lane(a_short_job_never_starts_the_gpu),
        with_lane(a_crowded_cpu_starts_the_gpu_and_works_on_meanwhile),
        with_lane(auto_spills_neither_beside_a_free_seat_nor_from_the_heap),
        with_lane(auto_works_on_without_a_gpu),
        cmocka_unit_test(the_gpu_gets_only_a_share_that_pays),
    };

    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
