/* The choice of a way for each stripe, with made-up times. */
#include "lib/steering.h"
#include "tests/unit/support/expect.h"

#define ALL_WAYS (WAY_BIT(WAY_COUNT) - 1)

struct outcome {
    double bytes[WAY_COUNT], all_bytes, ns;
};

static struct outcome simulate(struct steering *steering, unsigned open, const double *byte_ns)
{
    struct outcome outcome = {0};

    for (int i = 0; i < 20000; i++) {
        enum way way = steering_choose(steering, open);
        double bytes = (double)way_stripe(way), ns = bytes * byte_ns[way];

        steering_observe(steering, way, way_stripe(way), (int64_t)ns);
        outcome.bytes[way] += bytes;
        outcome.all_bytes += bytes;
        outcome.ns += ns;
    }
    return outcome;
}

static void the_fastest_way_is_found_and_the_others_cost_little(void **state)
{
    static const double costs[WAY_COUNT][WAY_COUNT] = {
        [WAY_MAP] = {0.04, 0.07, 0.5},
        [WAY_READ] = {0.11, 0.08, 2},
        [WAY_GPU] = {0.3, 0.2, 0.15},
    };

    for (enum way best = 0; best < WAY_COUNT; best++) {
        struct outcome outcome = simulate(&(struct steering){0}, ALL_WAYS, costs[best]);

        assert_true(outcome.bytes[best] > 0.9 * outcome.all_bytes);
        assert_true(outcome.ns < 1.03 * costs[best][best] * outcome.all_bytes);
    }
}

static void a_way_that_becomes_the_fastest_takes_over(void **state)
{
    struct steering steering = {0};

    simulate(&steering, ALL_WAYS, (double[]){0.3, 0.2, 0.4});
    struct outcome outcome = simulate(&steering, ALL_WAYS, (double[]){0.3, 0.2, 0.1});
    assert_true(outcome.bytes[WAY_GPU] > 0.9 * outcome.all_bytes);
}

static void a_way_that_is_closed_gets_nothing(void **state)
{
    struct steering steering = {0};
    const double costs[] = {0.1, 0.2, 0.05};

    simulate(&steering, ALL_WAYS, costs);
    struct outcome outcome = simulate(&steering, WAY_BIT(WAY_READ), costs);
    assert_true(outcome.bytes[WAY_READ] == outcome.all_bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_fastest_way_is_found_and_the_others_cost_little),
        cmocka_unit_test(a_way_that_becomes_the_fastest_takes_over),
        cmocka_unit_test(a_way_that_is_closed_gets_nothing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
