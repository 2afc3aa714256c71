/* The choice between giving way and polling, with made-up times. */
#include "common/thread.h"
#include "fs/mount/manner.h"
#include "tests/unit/support/expect.h"

#define TICKS 20000

/* The share of the ticks in which it polls. The work changes by up to `noise` every few ticks. */
static double share_polling(struct manner *manner, double giving_us, double polling_us,
                            double noise)
{
    unsigned short seed[3] = {1, 2, 3};
    double work = 1;
    int polling = 0;

    for (int tick = 0; tick < TICKS; tick++) {
        bool polls = manner_polls(manner);

        if (tick % 5 == 0)
            work = 1 + noise * (2 * erand48(seed) - 1);
        polling += polls;
        manner_observe(manner, (unsigned)(1000 / (work * (polls ? polling_us : giving_us))),
                       NS_PER_MS);
    }
    return (double)polling / TICKS;
}

static void the_faster_manner_is_found_and_the_other_is_seldom_tried(void **state)
{
    assert_true(share_polling(&(struct manner){0}, 20, 40, 0) < 0.03);
    assert_true(share_polling(&(struct manner){0}, 28, 21, 0) > 0.97);
}

static void it_is_found_though_the_requests_differ_more_than_the_manners(void **state)
{
    assert_true(share_polling(&(struct manner){0}, 21, 28, 0.4) < 0.1);
    assert_true(share_polling(&(struct manner){0}, 28, 21, 0.4) > 0.8);
}

static void polling_does_not_get_a_core_for_a_small_gain(void **state)
{
    assert_true(share_polling(&(struct manner){0}, 10.3, 10, 0) < 0.03);
}

static void a_manner_that_becomes_the_faster_takes_over(void **state)
{
    struct manner manner = {0};

    for (int round = 0; round < 2; round++) {
        assert_true(share_polling(&manner, 28, 21, 0) > 0.95);
        assert_true(share_polling(&manner, 20, 40, 0) < 0.05);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_faster_manner_is_found_and_the_other_is_seldom_tried),
        cmocka_unit_test(it_is_found_though_the_requests_differ_more_than_the_manners),
        cmocka_unit_test(polling_does_not_get_a_core_for_a_small_gain),
        cmocka_unit_test(a_manner_that_becomes_the_faster_takes_over),
    };

    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
