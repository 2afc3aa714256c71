#include "lib/steering.h"

#define TRIAL_SHARE 0.01

enum way steering_choose(struct steering *steering, unsigned open)
{
    const double *cost = steering->byte_ns;
    enum way best = WAY_READ;

    for (enum way way = 0; way < WAY_COUNT; way++) {
        if (open & WAY_BIT(way) && cost[way] == 0)
            return way;
        if (open & WAY_BIT(way) && cost[way] < cost[best])
            best = way;
    }
    for (enum way way = 0; way < WAY_COUNT; way++) {
        double loss_ns = (cost[way] - cost[best]) * (double)way_stripe(way);

        if (open & WAY_BIT(way) && way != best && steering->credit_ns[way] > loss_ns) {
            steering->credit_ns[way] = 0;
            return way;
        }
    }
    return best;
}

/* A slow sample may be a preempted thread's, and is believed slowly. A fast one cannot be luck. */
void steering_observe(struct steering *steering, enum way way, uint64_t bytes, int64_t ns)
{
    double *cost = &steering->byte_ns[way], sample = (double)MAX(ns, 1) / (double)bytes;

    if (*cost == 0)
        *cost = sample;
    else
        *cost += sample < *cost ? (sample - *cost) / 2 : (MIN(sample, 2 * *cost) - *cost) / 4;
    for (enum way other = 0; other < WAY_COUNT; other++)
        steering->credit_ns[other] =
            other == way ? 0 : steering->credit_ns[other] + (double)ns * TRIAL_SHARE;
}
