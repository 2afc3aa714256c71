/* Runs of requests, with a pipe for the device. Nothing here depends on how long anything takes. */
#include <fcntl.h>
#include <linux/fuse.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <unistd.h>

#include "common/thread.h"
#include "fs/mount/core.h"
#include "fs/mount/listener.h"
#include "fs/mount/manner.h"
#include "tests/unit/support/expect.h"

#define THREADS 4
#define RUN 2000 /* requests; many more than it takes to begin one */
#define PATIENCE_SECONDS 120

/* A request that is never finished, as far as the test can wait. */
#define ENDLESS FUSE_FSYNC

/* One that moves the stopped clock on by less than a tick, and has no reply. */
#define SLOW FUSE_FORGET
#define SLOW_NS (900 * NS_PER_US)

struct fixture {
    struct listener *listener;
    int requests[2], replies[2];
    pthread_t threads[THREADS];
    sem_t stuck, queued;
    atomic_uint left_idle; /* replies after which a thread's priority was not back */
    uint64_t unique;
};

static atomic_bool polling_wins;
static atomic_uint times_given_way, joins, cancellable_joins;

/* Unless this is 0, it is the time, and no tick ends. So every request is prompt. */
static _Atomic int64_t stopped_clock;

/* In place of the one that goes by times. */
void manner_observe(struct manner *manner, unsigned requests, int64_t ns)
{
    manner->favours_polling = polling_wins;
}

// NOLINTBEGIN(bugprone-reserved-identifier): these names are the linker's
void __real_core_give_way(void);
void __wrap_core_give_way(void);
void __real_core_join(pid_t other);
void __wrap_core_join(pid_t other);
int64_t __real_monotonic_ns(void);
int64_t __wrap_monotonic_ns(void);
void __real_sleep_ms(unsigned ms);
void __wrap_sleep_ms(unsigned ms);

int64_t __wrap_monotonic_ns(void)
{
    int64_t stopped_at = stopped_clock;

    return stopped_at ? stopped_at : __real_monotonic_ns();
}

void __wrap_sleep_ms(unsigned ms)
{
    do
        __real_sleep_ms(ms);
    while (stopped_clock);
}

void __wrap_core_join(pid_t other)
{
    int cancelling;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancelling);
    cancellable_joins += cancelling == PTHREAD_CANCEL_ENABLE;
    joins++;
    pthread_setcancelstate(cancelling, NULL);
    __real_core_join(other);
}

void __wrap_core_give_way(void)
{
    times_given_way++;
    __real_core_give_way();
}
// NOLINTEND(bugprone-reserved-identifier)

static void *serve(void *argument)
{
    struct fixture *f = argument;
    struct fuse_in_header request;

    while (listener_read(f->listener, f->requests[0], &request, sizeof(request)) > 0) {
        struct fuse_out_header reply = {sizeof(reply), .unique = request.unique};

        if (request.opcode == ENDLESS) {
            sem_post(&f->stuck);
            pause();
        }
        if (request.opcode == SLOW) {
            sem_wait(&f->queued);
            stopped_clock += SLOW_NS;
            continue;
        }
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL); /* as libfuse does */
        listener_reply(f->listener, f->replies[1], &(struct iovec){&reply, sizeof(reply)}, 1);
        f->left_idle += sched_getscheduler(0) != SCHED_OTHER;
        pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, NULL);
    }
    return NULL;
}

static int start_threads(void **state)
{
    struct fixture *f = *state = xcalloc(1, sizeof(*f));
    int err = pipe(f->requests) || pipe(f->replies) || sem_init(&f->stuck, 0, 0) ||
              sem_init(&f->queued, 0, 0);

    alarm(PATIENCE_SECONDS);
    f->listener = listener_open(true);
    for (size_t i = 0; i < THREADS && !err; i++)
        err = thread_start(&f->threads[i], serve, f);
    return err;
}

/* Whether they are reading, standing by or stuck, libfuse must be able to cancel them all. */
static int cancel_threads(void **state)
{
    struct fixture *f = *state;

    stopped_clock = 0;
    for (size_t i = 0; i < THREADS; i++)
        pthread_cancel(f->threads[i]);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(f->threads[i], NULL);
    listener_close(f->listener);
    for (size_t i = 0; i < 2; i++) {
        close(f->requests[i]);
        close(f->replies[i]);
    }

    int left_idle = (int)f->left_idle;
    free(f);
    return left_idle;
}

static void send_request(struct fixture *f, uint32_t opcode)
{
    struct fuse_in_header request = {sizeof(request), opcode, ++f->unique, .pid = gettid()};

    assert_int_equal(write(f->requests[1], &request, sizeof(request)), sizeof(request));
}

static void ask(struct fixture *f, int times)
{
    for (struct fuse_out_header reply; times--;) {
        send_request(f, FUSE_STATFS);
        assert_int_equal(read(f->replies[0], &reply, sizeof(reply)), sizeof(reply));
        assert_int_equal(reply.unique, f->unique);
    }
}

static void those_that_stand_by_take_over_from_each_stuck_thread(void **state)
{
    struct fixture *f = *state;

    for (int stuck = 0; stuck < THREADS - 1; stuck++) {
        ask(f, RUN);
        send_request(f, ENDLESS);
        sem_wait(&f->stuck);
    }
    ask(f, RUN);
}

static void every_thread_can_be_had_at_once_after_a_run(void **state)
{
    struct fixture *f = *state;

    ask(f, RUN);
    for (int i = 0; i < THREADS; i++)
        send_request(f, ENDLESS);
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(sem_wait(&f->stuck), 0);
}

static void a_slow_request_that_keeps_others_waiting_calls_in_every_thread(void **state)
{
    struct fixture *f = *state;

    stopped_clock = monotonic_ns();
    ask(f, RUN);
    send_request(f, SLOW);
    for (int i = 0; i < THREADS; i++)
        send_request(f, ENDLESS);
    sem_post(&f->queued);
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(sem_wait(&f->stuck), 0);
}

static bool gives_way_in_a_run(struct fixture *f)
{
    unsigned before = times_given_way;

    ask(f, 4 * RUN);
    return times_given_way != before;
}

static void runs_are_served_in_the_manner_that_wins(void **state)
{
    if (!core_may_give_way())
        skip();
    polling_wins = true;
    while (gives_way_in_a_run(*state))
        continue;
    polling_wins = false;
    while (!gives_way_in_a_run(*state))
        continue;
}

/* It has a file open then, and memory to free. */
static void a_thread_cannot_be_cancelled_as_it_joins_a_core(void **state)
{
    if (!core_may_give_way())
        skip();
    stopped_clock = monotonic_ns();
    for (joins = cancellable_joins = 0; !joins; usleep(100))
        ask(*state, 1);
    assert_int_equal(cancellable_joins, 0);
}

static bool any_thread_is_idle(const struct fixture *f)
{
    for (size_t i = 0; i < THREADS; i++) {
        clockid_t clock; /* Linux makes it of the thread's id */
        pthread_getcpuclockid(f->threads[i], &clock);
        if (sched_getscheduler(~(clock >> 3)) == SCHED_IDLE)
            return true;
    }
    return false;
}

/* A full pipe holds the thread in its reply, as busy cores would. */
static void a_thread_that_is_held_up_as_it_gives_way_gets_its_priority_back(void **state)
{
    struct fixture *f = *state;
    int size = fcntl(f->replies[1], F_GETPIPE_SZ);
    AUTO_FREE char *filling = xcalloc(1, (size_t)size);

    for (int round = 0; round < 10; round++) {
        struct fuse_out_header reply;

        ask(f, RUN);
        assert_int_equal(write(f->replies[1], filling, (size_t)size), size);
        send_request(f, FUSE_STATFS);
        do
            sleep_ms(5);
        while (any_thread_is_idle(f));
        assert_int_equal(read(f->replies[0], filling, (size_t)size), size);
        assert_int_equal(read(f->replies[0], &reply, sizeof(reply)), sizeof(reply));
    }
}

static void *sit_on_core(void *core)
{
    cpu_set_t only;

    CPU_ZERO(&only);
    CPU_SET(*(int *)core, &only);
    sched_setaffinity(0, sizeof(only), &only);
    core_join(getpid());
    return sched_getcpu() == *(int *)core ? core : NULL;
}

static void joining_a_core_keeps_to_the_cores_that_are_allowed_and_loses_none(void **state)
{
    cpu_set_t before, after;

    assert_int_equal(sched_getaffinity(0, sizeof(before), &before), 0);
    for (int core = 0; core < CPU_SETSIZE; core++) {
        pthread_t thread;
        void *stayed;

        if (!CPU_ISSET(core, &before))
            continue;
        assert_int_equal(thread_start(&thread, sit_on_core, &core), 0);
        assert_int_equal(pthread_join(thread, &stayed), 0);
        assert_non_null(stayed);
    }
    for (pid_t other = 0; other < 100; other++) /* kernel threads, on any core; and no thread */
        core_join(other);
    assert_int_equal(sched_getaffinity(0, sizeof(after), &after), 0);
    assert_true(CPU_EQUAL(&before, &after));
}

#define WITH_THREADS(test) cmocka_unit_test_setup_teardown(test, start_threads, cancel_threads)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_THREADS(those_that_stand_by_take_over_from_each_stuck_thread),
        WITH_THREADS(every_thread_can_be_had_at_once_after_a_run),
        WITH_THREADS(a_slow_request_that_keeps_others_waiting_calls_in_every_thread),
        WITH_THREADS(runs_are_served_in_the_manner_that_wins),
        WITH_THREADS(a_thread_cannot_be_cancelled_as_it_joins_a_core),
        WITH_THREADS(a_thread_that_is_held_up_as_it_gives_way_gets_its_priority_back),
        cmocka_unit_test(joining_a_core_keeps_to_the_cores_that_are_allowed_and_loses_none),
    };

    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
