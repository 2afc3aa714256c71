/*
 * How one thread serves a run of one program's requests: on that program's core, or polling on
 * another. The first spares the waking of a core, and the second lets the two work at once. Which
 * matters more depends on the machine. So both are timed.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Starts as all zeros. The caller does the locking. */
struct manner {
    bool favours_polling;
    bool on_trial;        /* this stint is in the manner that is not favoured */
    unsigned wins;        /* trials in a row that the favourite has won */
    bool lost;            /* it lost the last one */
    unsigned stints;      /* since the last trial */
    double favourite_ns;  /* for each request of the stint before the trial */
    int64_t ns, requests; /* of this stint so far */
};

static inline bool manner_polls(const struct manner *manner)
{
    return manner->favours_polling != manner->on_trial;
}

/* That many requests were served in that time, in the manner that manner_polls() gave. */
void manner_observe(struct manner *manner, unsigned requests, int64_t ns);
