/*
 * A mount polls only on an idle machine, so these start as if it were, with a pipe for the device.
 */
#include <linux/fuse.h>
#include <unistd.h>

#include "common/thread.h"
#include "fs/mount/listener.h"
#include "tests/unit/support/expect.h"

#define THREADS 4
#define PATIENCE_SECONDS 60

struct fixture {
    struct listener listener;
    int device[2];
    pthread_t threads[THREADS];
};

static void *take_request(void *argument)
{
    struct fixture *f = argument;
    struct fuse_in_header request;
    ssize_t length = listener_read(&f->listener, f->device[0], &request, sizeof(request));

    return length == sizeof(request) ? f : NULL;
}

/* Polling is on, but the thread that should poll is stuck in a request. */
static int stand_by_a_stuck_thread(void **state)
{
    struct fixture *f = *state = xcalloc(1, sizeof(*f));

    f->listener = (struct listener){true, PTHREAD_MUTEX_INITIALIZER, .credit = 10, .serving = 1};
    alarm(PATIENCE_SECONDS);

    int err = pipe(f->device);
    for (size_t i = 0; i < THREADS && !err; i++)
        err = thread_start(&f->threads[i], take_request, f);
    return err;
}

static int clean_up(void **state)
{
    struct fixture *f = *state;

    close(f->device[0]);
    close(f->device[1]);
    free(f);
    return 0;
}

static void join_all(struct fixture *f, const void *expected)
{
    for (size_t i = 0; i < THREADS; i++) {
        void *result;
        assert_int_equal(pthread_join(f->threads[i], &result), 0);
        assert_ptr_equal(result, expected);
    }
}

static void all_that_stand_by_take_over_from_a_stuck_thread(void **state)
{
    struct fixture *f = *state;
    struct fuse_in_header requests[THREADS] = {0};

    assert_int_equal(write(f->device[1], requests, sizeof(requests)), sizeof(requests));
    join_all(f, f);
    assert_true(f->listener.credit <= 0);
}

static void all_that_stand_by_can_be_cancelled(void **state)
{
    struct fixture *f = *state;

    for (size_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_cancel(f->threads[i]), 0);
    join_all(f, PTHREAD_CANCELED);
}

static void a_request_that_has_waited_behind_a_slow_release_ends_the_polling(void **state)
{
    struct listener listener = {true, PTHREAD_MUTEX_INITIALIZER};
    struct fuse_in_header requests[] = {{.opcode = FUSE_RELEASE}, {.opcode = FUSE_STATFS}}, taken;
    int device[2];

    assert_int_equal(pipe(device), 0);
    assert_int_equal(write(device[1], requests, sizeof(requests)), sizeof(requests));
    assert_int_equal(listener_read(&listener, device[0], &taken, sizeof(taken)), sizeof(taken));
    listener.credit = 10;
    sleep_ms(1);
    assert_int_equal(listener_read(&listener, device[0], &taken, sizeof(taken)), sizeof(taken));
    assert_true(listener.credit <= 0);
    close(device[0]);
    close(device[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(all_that_stand_by_take_over_from_a_stuck_thread,
                                        stand_by_a_stuck_thread, clean_up),
        cmocka_unit_test_setup_teardown(all_that_stand_by_can_be_cancelled, stand_by_a_stuck_thread,
                                        clean_up),
        cmocka_unit_test(a_request_that_has_waited_behind_a_slow_release_ends_the_polling),
    };

    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
