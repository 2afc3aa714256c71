/* How much a scrub may read, and how fast. Any thread may call. */
#pragma once

#include "fs/jobs/job.h"

struct budget {
    struct job *job;
    uint32_t segment_size;
    int64_t deadline; /* by monotonic_ns() */
    uint64_t rate;    /* bytes a second, or 0 */
    atomic_bool has_read;

    pthread_mutex_t mutex;
    uint64_t bytes_left;
    bool drawn_on;
    int64_t last_turn;
    uint64_t served; /* by the mount, at the last look */
    int64_t yield_until;
};

/* From the request's "max_time" in seconds, "max_bytes" and "rate". The clock starts now. */
void budget_init(struct budget *budget, struct job *job);

/* Never before the first slice, so that every run makes progress. */
bool budget_is_spent(struct budget *budget);

/* Pays for a slice, which it may cut short at a segment's end. False if the budget is spent. */
bool budget_take(struct budget *budget, struct range *slice);

/*
 * Waits until `bytes` may be read, by a reader that has been at work for `worked` nanoseconds
 * since its last wait. False if the job is cancelled, or the time runs out and others have read.
 */
bool budget_wait(struct budget *budget, uint64_t bytes, int64_t worked);
