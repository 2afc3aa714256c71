/* libcrcfs.a on the CPU, through crcfs.h alone. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#include <zlib.h>

#include "tests/unit/support/faults.h"
#include "tests/unit/support/oracle.h"

#define NOISE_SIZE (27 * MIB + 5)
#define STRIPE (8 * MIB)

static char noise[NOISE_SIZE];
static uint64_t early_crc;
static struct sigaction library_handler;

/* cmocka takes SIGBUS for each test, and the library would then map nothing. */
static void give_back_the_signal(void)
{
    sigaction(SIGBUS, &library_handler, NULL);
}

__attribute__((constructor)) static void sum_before_main(void)
{
    crcfs_update(CRCFS_CRC32, &early_crc, "123456789", 9);
}

static void a_constructor_can_have_a_sum(void **state)
{
    assert_int_equal(early_crc, 0xcbf43926);
}

static void a_crc_is_updated_and_combined_at_any_split(void **state)
{
    uint64_t seed = 1;

    for (int round = 0; round < 300; round++) {
        unsigned sum = 1U << round % 3;
        size_t first = random_size(&seed, 17), second = random_size(&seed, 17);
        const char *data = noise + round;
        uint64_t updated = 0, next = 0;

        assert_int_equal(crcfs_update(sum, &updated, data, first), 0);
        uint64_t combined = updated;
        assert_int_equal(crcfs_update(sum, &updated, data + first, second), 0);
        assert_int_equal(crcfs_update(sum, &next, data + first, second), 0);
        assert_int_equal(crcfs_combine(sum, &combined, next, second), 0);
        assert_values(&updated, sum, data, first + second);
        assert_int_equal(combined, updated);
    }

    uint64_t crc = 0x12345678;
    assert_int_equal(crcfs_update(CRCFS_CRC32, &crc, NULL, 0), 0);
    assert_int_equal(crcfs_combine(CRCFS_CRC32, &crc, 99, 5000 * GIB + 1), 0);
    assert_int_equal(crc, crc32_combine(0x12345678, 99, 5000 * GIB + 1));
}

static void each_span_gets_the_sums_asked_for_side_by_side(void **state)
{
    struct crcfs_engine *engine = open_engine(CRCFS_AUTO, 3, 0);
    uint64_t seed = 2, bytes = 0;

    for (unsigned sums = 1; sums <= ALL_SUMS; sums++) {
        struct crcfs_span spans[100] = {{NULL, 0}, {noise + 1, sums % 5 ? 7 : 3 * MIB}};
        size_t count = sums % 2 ? 5 : ARRAY_SIZE(spans);
        uint64_t values[4 * ARRAY_SIZE(spans) + 1];
        const uint64_t *value = values;

        for (size_t i = 2; i < count; i++)
            spans[i] =
                (struct crcfs_span){noise + random_below(&seed, MIB), random_size(&seed, 17)};
        memset(values, 0xff, sizeof(values));
        assert_int_equal(crcfs_sum(engine, sums, spans, count, values), 0);
        for (size_t i = 0; i < count; bytes += spans[i++].size)
            value = assert_values(value, sums, i ? spans[i].data : "", spans[i].size);
        assert_int_equal(*value, UINT64_MAX);
    }
    assert_int_equal(crcfs_sum(engine, ALL_SUMS, NULL, 0, NULL), 0);
    assert_int_equal(counted(engine, CRCFS_CPU_BYTES), bytes);
    assert_int_equal(counted(engine, CRCFS_GPU_BYTES), 0);
    crcfs_close(engine);
}

static void bad_arguments_are_refused_with_their_cause(void **state)
{
    struct crcfs_engine *engine = open_engine(CRCFS_CPU, 0, 0);
    struct crcfs_span spans[] = {{"a", 1}, {NULL, 1}};
    struct crcfs_range range = {0};
    uint64_t value = 0, wide = 1ULL << 32, values[2];

    assert_refused(crcfs_update(CRCFS_XXH3, &value, "", 0), EINVAL, "not one CRC");
    assert_refused(crcfs_update(ALL_CRCS, &value, "", 0), EINVAL, "not one CRC");
    assert_refused(crcfs_update(0, &value, "", 0), EINVAL, "not one CRC");
    assert_refused(crcfs_update(CRCFS_CRC32, NULL, "", 0), EINVAL, "NULL");
    assert_refused(crcfs_update(CRCFS_CRC32, &value, NULL, 1), EINVAL, "data is NULL");
    assert_refused(crcfs_update(CRCFS_CRC32, &wide, "", 0), EINVAL, "more bits");
    assert_refused(crcfs_combine(CRCFS_CRC32C, &value, wide, 1), EINVAL, "more bits");
    assert_refused(crcfs_sum(NULL, CRCFS_CRC32, spans, 1, values), EINVAL, "engine");
    assert_refused(crcfs_sum(engine, 0x10, spans, 1, values), EINVAL, "0x10");
    assert_refused(crcfs_sum(engine, CRCFS_CRC32, NULL, 1, values), EINVAL, "NULL");
    assert_refused(crcfs_sum(engine, CRCFS_CRC32, spans, 1, NULL), EINVAL, "NULL");
    assert_refused(crcfs_sum(engine, CRCFS_CRC32, spans, 2, values), EINVAL, "span 1");
    assert_refused(crcfs_sum_ranges(engine, 0x20, &range, 1, values), EINVAL, "0x20");
    assert_int_equal(range.result, -EINVAL);
    assert_refused(crcfs_sum_ranges(engine, CRCFS_CRC32, NULL, 1, values), EINVAL, "NULL");
    assert_refused(crcfs_sum_device(engine, CRCFS_XXH3, spans, 1, values, NULL), EINVAL, "XXH3");
    assert_refused(crcfs_sum_device(engine, 1, spans, SIZE_MAX, values, NULL), EINVAL, "at most");
    assert_refused(crcfs_count(engine, 3, &value), EINVAL, "counter 3");
    assert_refused(crcfs_get_buffer(engine, NULL), EINVAL, "NULL");
    crcfs_put_buffer(engine, NULL);
    crcfs_close(engine);
    crcfs_close(NULL);
}

static void options_are_checked_and_may_come_from_a_later_release(void **state)
{
    struct {
        struct crcfs_options known;
        uint64_t later;
    } newer = {{sizeof(newer)}};
    size_t size = sizeof(newer.known);
    struct crcfs_engine *engine;

    assert_int_equal(crcfs_open(&newer.known, &engine), 0);
    crcfs_close(engine);
    newer.later = 1;
    assert_refused(crcfs_open(&newer.known, &engine), EINVAL, "does not have");
    assert_null(engine);
    assert_refused(crcfs_open(NULL, NULL), EINVAL, "NULL");
    assert_refused(crcfs_open(&(struct crcfs_options){0}, &engine), EINVAL, "size");
    assert_refused(crcfs_open(&(struct crcfs_options){size, 3}, &engine), EINVAL, "kind");
    assert_refused(crcfs_open(&(struct crcfs_options){size, 0, 1025}, &engine), EINVAL, "threads");
    assert_refused(crcfs_open(&(struct crcfs_options){size, 0, 0, 4}, &engine), EINVAL, "flags");
}

static void ranges_of_any_size_are_right_and_leave_the_position_alone(void **state)
{
    AUTO_CLOSE int fd = file_of(noise, NOISE_SIZE);
    static const unsigned sets[] = {CRCFS_CRC32, ALL_CRCS, CRCFS_CRC32 | CRCFS_XXH3, CRCFS_CRC32C};

    give_back_the_signal();
    for (unsigned i = 0; i < ARRAY_SIZE(sets); i++) {
        struct crcfs_engine *engine = open_engine(CRCFS_AUTO, 1 + i, i % 2 ? CRCFS_MAP_FILES : 0);
        struct crcfs_range ranges[] = {
            {fd, .length = CRCFS_TO_END},
            {fd, .offset = 4097, .length = STRIPE + 1},
            {fd, .offset = 5, .length = 0},
            {fd, .offset = 9, .length = 131073},
            {fd, .offset = NOISE_SIZE - 3, .length = CRCFS_TO_END},
            {fd, .offset = NOISE_SIZE, .length = CRCFS_TO_END},
        };
        uint64_t values[3 * ARRAY_SIZE(ranges)], bytes = 0;
        const uint64_t *value = values;

        files_mapped = 0;
        assert_int_equal(crcfs_sum_ranges(engine, sets[i], ranges, ARRAY_SIZE(ranges), values), 0);
        for (const struct crcfs_range *r = ranges; r < ranges + ARRAY_SIZE(ranges); r++) {
            assert_int_equal(r->summed, MIN(r->length, NOISE_SIZE - r->offset));
            value = assert_values(value, sets[i], noise + r->offset, r->summed);
            bytes += r->summed;
        }
        assert_int_equal(files_mapped > 0, i % 2);
        assert_int_equal(counted(engine, CRCFS_CPU_BYTES), bytes);
        assert_int_equal(lseek(fd, 0, SEEK_CUR), 0);
        crcfs_close(engine);
    }
}

static void nothing_is_mapped_once_the_program_has_taken_the_signal(void **state)
{
    struct crcfs_engine *engine = open_engine(CRCFS_CPU, 1, CRCFS_MAP_FILES);
    AUTO_CLOSE int fd = file_of(noise, NOISE_SIZE);
    struct crcfs_range range = {fd, .length = CRCFS_TO_END};
    uint64_t value;

    signal(SIGBUS, SIG_DFL);
    files_mapped = 0;
    assert_int_equal(crcfs_sum_ranges(engine, CRCFS_CRC32, &range, 1, &value), 0);
    assert_values(&value, CRCFS_CRC32, noise, NOISE_SIZE);
    assert_int_equal(files_mapped, 0);
    crcfs_close(engine);
}

static void summing_a_file_leaves_its_holes_as_they_are(void **state)
{
    AUTO_CLOSE int fd = file_of("", 0);
    AUTO_FREE char *content = xcalloc(4, STRIPE);
    struct stat before, after;

    give_back_the_signal();
    for (size_t at = STRIPE - 1; at < 4 * STRIPE; at += STRIPE)
        assert_int_equal(pwrite(fd, memset(content + at, 'x', 1), 1, (off_t)at), 1);
    assert_int_equal(fstat(fd, &before), 0);
    for (int here = 0; here < 2; here++) {
        struct crcfs_engine *engine = open_engine(CRCFS_CPU, 2, CRCFS_MAP_FILES);
        struct crcfs_range range = {fd, .offset = here ? CRCFS_HERE : 0, .length = CRCFS_TO_END};
        uint64_t value;

        assert_int_equal(crcfs_sum_ranges(engine, CRCFS_CRC32, &range, 1, &value), 0);
        assert_values(&value, CRCFS_CRC32, content, 4 * STRIPE);
        crcfs_close(engine);
    }
    assert_int_equal(fstat(fd, &after), 0);
    assert_int_equal(after.st_blocks, before.st_blocks);
}

static void a_ragged_file_is_read_to_its_end_past_the_cache(void **state)
{
    AUTO_CLOSE int fd = open(temporary_directory(), O_TMPFILE | O_RDWR, 0600);
    struct crcfs_range range = {fd, .length = CRCFS_TO_END};
    uint64_t value;

    assert_int_equal(pwrite_full(fd, noise, NOISE_SIZE, 0), 0);
    if (fcntl(fd, F_SETFL, O_DIRECT) < 0)
        skip();

    struct crcfs_engine *engine = open_engine(CRCFS_CPU, 2, CRCFS_MAP_FILES);
    give_back_the_signal();
    files_mapped = 0;
    assert_int_equal(crcfs_sum_ranges(engine, CRCFS_CRC32, &range, 1, &value), 0);
    assert_values(&value, CRCFS_CRC32, noise, NOISE_SIZE);
    assert_int_equal(files_mapped, 0);

    range.flags = 1;
    assert_refused(crcfs_sum_ranges(engine, CRCFS_CRC32, &range, 1, &value), EINVAL, "flag");
    crcfs_close(engine);
}

static void a_range_that_fails_does_not_stop_the_others(void **state)
{
    struct crcfs_engine *engine = open_engine(CRCFS_CPU, 2, 0);
    AUTO_CLOSE int fd = file_of(noise, 9 * MIB), directory = open("/", O_RDONLY);
    struct crcfs_range ranges[] = {
        {fd, .length = 10},
        {fd, .offset = 1, .length = 9 * MIB},
        {-1, .length = 1},
        {directory, .length = CRCFS_TO_END},
        {fd, .offset = 1ULL << 63, .length = CRCFS_TO_END},
        {fd, .length = 20},
    };
    static const int results[] = {0, -ERANGE, -EBADF, -EISDIR, -EINVAL, 0};
    uint64_t values[ARRAY_SIZE(ranges)];

    assert_refused(crcfs_sum_ranges(engine, CRCFS_CRC32, ranges, ARRAY_SIZE(ranges), values),
                   ERANGE, "range 1: the file ends");
    for (size_t i = 0; i < ARRAY_SIZE(ranges); i++) {
        assert_int_equal(ranges[i].result, results[i]);
        assert_values(&values[i], CRCFS_CRC32, noise, results[i] ? 0 : ranges[i].length);
    }
    crcfs_close(engine);
}

static void reading_from_here_moves_on_through_a_pipe_or_a_file_with_holes(void **state)
{
    struct crcfs_engine *engine = open_engine(CRCFS_CPU, 2, 0);
    AUTO_FREE char *sparse = xcalloc(40 * MIB, 1);
    AUTO_CLOSE int fd = file_of(memcpy(sparse, noise, 100), 100);
    struct crcfs_range range = {fd, .offset = CRCFS_HERE, .length = 30 * MIB};
    uint64_t value;
    int ends[2];

    assert_int_equal(pwrite_full(fd, memcpy(sparse + 40 * MIB - 9, noise, 9), 9, 40 * MIB - 9), 0);
    assert_int_equal(lseek(fd, 7, SEEK_SET), 7);
    assert_int_equal(crcfs_sum_ranges(engine, CRCFS_CRC32, &range, 1, &value), 0);
    assert_values(&value, CRCFS_CRC32, sparse + 7, 30 * MIB);
    assert_int_equal(counted(engine, CRCFS_CPU_BYTES), STRIPE);
    range.length = CRCFS_TO_END;
    assert_int_equal(crcfs_sum_ranges(engine, CRCFS_CRC32, &range, 1, &value), 0);
    assert_values(&value, CRCFS_CRC32, sparse + 30 * MIB + 7, 10 * MIB - 7);

    assert_int_equal(pipe(ends), 0);
    assert_int_equal(write(ends[1], noise, 3000), 3000);
    close(ends[1]);
    for (size_t done = 0; done < 3000; done += range.summed) {
        range = (struct crcfs_range){ends[0], 0, CRCFS_HERE, done ? CRCFS_TO_END : 1000};
        assert_int_equal(crcfs_sum_ranges(engine, CRCFS_XXH3, &range, 1, &value), 0);
        assert_values(&value, CRCFS_XXH3, noise + done, done ? 2000 : 1000);
    }
    close(ends[0]);
    crcfs_close(engine);
}

static void add_to_crc(void *crc, const void *data, size_t size)
{
    *(uint64_t *)crc = crc32_z(*(uint64_t *)crc, data, size);
}

static void a_tap_sees_every_byte_in_order(void **state)
{
    struct crcfs_engine *engine = open_engine(CRCFS_AUTO, 4, CRCFS_MAP_FILES);
    AUTO_CLOSE int fd = file_of(noise, NOISE_SIZE);

    for (unsigned sums = 0; sums <= CRCFS_CRC32; sums++) {
        uint64_t seen = 0, value = 0;
        struct crcfs_range range = {fd, 0, 3, CRCFS_TO_END, .tap = add_to_crc, &seen};

        assert_int_equal(crcfs_sum_ranges(engine, sums, &range, 1, sums ? &value : NULL), 0);
        assert_values(&seen, CRCFS_CRC32, noise + 3, NOISE_SIZE - 3);
        assert_int_equal(value, sums ? seen : 0);
    }
    crcfs_close(engine);
}

struct caller {
    pthread_t thread;
    struct crcfs_engine *engine;
    struct crcfs_range range;
    uint64_t value;
};

static void *caller_main(void *argument)
{
    struct caller *caller = argument;

    crcfs_sum_ranges(caller->engine, CRCFS_CRC32, &caller->range, 1, &caller->value);
    return NULL;
}

static void more_callers_than_threads_each_get_their_own_sum(void **state)
{
    struct crcfs_engine *engine = open_engine(CRCFS_AUTO, 3, CRCFS_MAP_FILES);
    AUTO_CLOSE int fd = file_of(noise, NOISE_SIZE);
    struct caller callers[8];

    give_back_the_signal();
    for (size_t i = 0; i < ARRAY_SIZE(callers); i++) {
        callers[i] = (struct caller){.engine = engine, {fd, 0, i * 3000001, CRCFS_TO_END}};
        assert_int_equal(pthread_create(&callers[i].thread, NULL, caller_main, &callers[i]), 0);
    }
    for (struct caller *c = callers; c < callers + ARRAY_SIZE(callers); c++) {
        pthread_join(c->thread, NULL);
        assert_values(&c->value, CRCFS_CRC32, noise + c->range.offset,
                      NOISE_SIZE - c->range.offset);
    }
    crcfs_close(engine);
}

static void use_every_call(void *context)
{
    static struct crcfs_span spans[40];
    struct crcfs_range ranges[] = {{*(int *)context, .length = 9 * MIB}};
    struct crcfs_options options = {sizeof(options), CRCFS_AUTO, 2, CRCFS_MAP_FILES};
    struct crcfs_engine *engine;
    uint64_t values[2 * ARRAY_SIZE(spans)];
    int err = crcfs_open(&options, &engine);

    spans[0] = (struct crcfs_span){noise, 9 * MIB};
    if (!err)
        err = crcfs_sum(engine, CRCFS_CRC32, spans, ARRAY_SIZE(spans), values);
    for (unsigned more = 0; more <= CRCFS_XXH3 && !err; more += CRCFS_XXH3) {
        assert_values(values, CRCFS_CRC32, noise, 9 * MIB);
        err = crcfs_sum_ranges(engine, CRCFS_CRC32 | more, ranges, 1, values);
    }
    if (err)
        assert_refused(err, ENOMEM, "memory");
    else
        assert_values(values, CRCFS_CRC32 | CRCFS_XXH3, noise, 9 * MIB);
    crcfs_close(engine);
}

static void lack_of_memory_or_threads_gives_an_error_or_the_right_sums(void **state)
{
    AUTO_CLOSE int fd = file_of(noise, 9 * MIB);

    give_back_the_signal();
    assert_true(fail_each_allocation(use_every_call, &fd) >= 10);
}

/* The handler of SIGBUS is installed once for a process, so each scene is played in a new one. */
static int play(const char *scene)
{
    int status;
    pid_t child = fork();

    if (child == 0) {
        execl("/proc/self/exe", "test_library", scene, NULL);
        _exit(127);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    return WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status);
}

/* The first stripe of a new engine is mapped. Returns the errno of the range. */
static int cut_while_mapped(off_t size, unsigned threads)
{
    struct crcfs_engine *engine = open_engine(CRCFS_CPU, threads, CRCFS_MAP_FILES);
    AUTO_CLOSE int fd = file_of(noise, 2 * STRIPE);
    struct crcfs_range range = {fd, .length = 2 * STRIPE};
    uint64_t value;
    sigset_t all;

    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    cut_mapped_file_to = size;
    int err = crcfs_sum_ranges(engine, CRCFS_CRC32, &range, 1, &value);
    crcfs_close(engine);
    return cut_mapped_file_to < 0 ? -err : 0;
}

static void exit_42(int number)
{
    _exit(42);
}

static int fault_outside_the_library(void)
{
    AUTO_CLOSE int fd = file_of("", 0);
    const volatile char *beyond = mmap(NULL, 1, PROT_READ, MAP_SHARED, fd, 0);

    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    crcfs_close(open_engine(CRCFS_CPU, 1, CRCFS_MAP_FILES));
    return *beyond;
}

static pid_t caller;

/* The caller waits here, so that some other thread has to meet a fault. */
static void exit_42_unless_caller(int number)
{
    while (gettid() == caller) // NOLINT(bugprone-signal-handler): it is a bare system call
        pause();
    _exit(42);
}

static int fault_in_a_worker(void)
{
    AUTO_CLOSE int fd = file_of("", 0);
    struct crcfs_span beyond = {mmap(NULL, 64 * MIB, PROT_READ, MAP_SHARED, fd, 0), 64 * MIB};
    uint64_t value;

    caller = gettid();
    alarm(60);
    signal(SIGBUS, exit_42_unless_caller);
    return crcfs_sum(open_engine(CRCFS_CPU, 2, 0), CRCFS_CRC32, &beyond, 1, &value);
}

static int act(const char *scene)
{
    if (strcmp(scene, "worker") == 0)
        return fault_in_a_worker();
    signal(SIGBUS, strcmp(scene, "own handler") == 0 ? exit_42 : SIG_DFL);
    if (strcmp(scene, "cut") == 0) {
        static const off_t sizes[] = {0, MIB + 1, STRIPE - 1, 2 * STRIPE - 1};

        for (unsigned i = 0; i < 2 * ARRAY_SIZE(sizes); i++)
            if (cut_while_mapped(sizes[i / 2], 1 + i % 2) != ERANGE)
                return 1;
        return 0;
    }
    return fault_outside_the_library();
}

static void a_file_that_shrinks_while_it_is_mapped_is_an_error(void **state)
{
    assert_int_equal(play("cut"), 0);
}

static void the_programs_own_bus_errors_go_where_they_did(void **state)
{
    assert_int_equal(play("own handler"), 42);
    assert_int_equal(play("worker"), 42);
    assert_int_equal(play("no handler"), -SIGBUS);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_constructor_can_have_a_sum),
        cmocka_unit_test(a_crc_is_updated_and_combined_at_any_split),
        cmocka_unit_test(each_span_gets_the_sums_asked_for_side_by_side),
        cmocka_unit_test(bad_arguments_are_refused_with_their_cause),
        cmocka_unit_test(options_are_checked_and_may_come_from_a_later_release),
        cmocka_unit_test(a_range_that_fails_does_not_stop_the_others),
        cmocka_unit_test(reading_from_here_moves_on_through_a_pipe_or_a_file_with_holes),
        cmocka_unit_test(ranges_of_any_size_are_right_and_leave_the_position_alone),
        cmocka_unit_test(nothing_is_mapped_once_the_program_has_taken_the_signal),
        cmocka_unit_test(summing_a_file_leaves_its_holes_as_they_are),
        cmocka_unit_test(a_ragged_file_is_read_to_its_end_past_the_cache),
        cmocka_unit_test(a_tap_sees_every_byte_in_order),
        cmocka_unit_test(more_callers_than_threads_each_get_their_own_sum),
        cmocka_unit_test(lack_of_memory_or_threads_gives_an_error_or_the_right_sums),
        cmocka_unit_test(a_file_that_shrinks_while_it_is_mapped_is_an_error),
        cmocka_unit_test(the_programs_own_bus_errors_go_where_they_did),
    };

    random_fill(&(uint64_t){1}, noise, NOISE_SIZE);
    if (argc > 1)
        return act(argv[1]);
    crcfs_close(open_engine(CRCFS_CPU, 1, CRCFS_MAP_FILES));
    sigaction(SIGBUS, NULL, &library_handler);
    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
