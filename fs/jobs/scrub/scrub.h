/* One scrub: what the job sets up, and what its readers share. */
#pragma once

#include "fs/jobs/scrub/shard.h"
#include "fs/jobs/scrub/tally.h"

struct target;

struct scrub {
    struct job *job;
    struct pipeline *pipeline;
    unsigned open_flags;
    atomic_bool stopped, spent;
    atomic_flag has_deputy;   /* only the first says if it cannot lower its priority */
    atomic_flag lacks_parity; /* likewise, if some cannot be stored */
    bool heals;
    struct budget budget;
    struct tally tally;

    pthread_mutex_t walking;
    struct queue *queue;
    struct shard *shard; /* if there is one, it has emptied the queue and stands in for it */

    pthread_mutex_t mutex;
    pthread_cond_t changed;
    struct target *shared; /* files with slices to spare */
    unsigned opening;      /* readers that may be about to add one */
    bool one_by_one;       /* so that a budget of bytes is spent in the queue's order */
    bool walked;
};

/* Whether the job is cancelled, or the volume has failed. Sets `stopped` if so. */
bool scrub_should_stop(struct scrub *scrub);

/* Checks files on up to `wanted` threads, this one included, until no more are to be read. */
void scrub_run_readers(struct scrub *scrub, unsigned wanted);
