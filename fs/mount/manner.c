/*
 * Time is cut into *stints*. Now and then one is a *trial* of the other manner, and is compared
 * with the stint before it, whose requests were probably alike. Trials grow rarer while the
 * favourite wins them. It is replaced when it loses two in a row.
 */
#include "fs/mount/manner.h"

#include "common/thread.h"

#define STINT_NS (4 * NS_PER_MS)
#define MAX_WINS 6 /* then there are 64 stints between two trials */

/* Polling takes a second core, so it must be faster by this much. */
#define POLLING_HANDICAP 1.08

static void judge_trial(struct manner *manner, bool favourite_won)
{
    bool replaced = manner->lost && !favourite_won;

    manner->favours_polling ^= replaced;
    manner->lost = !favourite_won && !replaced;
    manner->wins = favourite_won ? MIN(manner->wins + 1, MAX_WINS) : 0;
    manner->on_trial = false;
    manner->stints = 0;
}

void manner_observe(struct manner *manner, unsigned requests, int64_t ns)
{
    manner->requests += requests;
    manner->ns += ns;
    if (manner->ns < STINT_NS || !manner->requests)
        return;

    double each_ns = (double)manner->ns / (double)manner->requests *
                     (manner_polls(manner) ? POLLING_HANDICAP : 1);

    manner->ns = manner->requests = 0;
    if (manner->on_trial) {
        judge_trial(manner, manner->favourite_ns <= each_ns);
    } else {
        manner->favourite_ns = each_ns;
        manner->on_trial = ++manner->stints >= 1U << manner->wins;
    }
}
