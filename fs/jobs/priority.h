/*
 * Carries a tool's CPU and I/O priority, from nice, chrt or ionice, to its scrub in the daemon.
 *
 * A thread at idle priority can be kept waiting for seconds, and with it everyone who needs a lock
 * that it holds. So each reader keeps the daemon's priority, and has a *deputy* do its reading and
 * summing, which is nearly all of the work and needs no lock.
 */
#pragma once

#include "fs/jobs/job.h"
#include "fs/volume/content/verify.h"

/* Adds the calling thread's "nice", "cpu_idle" and "io_priority" to a request. */
void priority_describe(json_object *request);

/* NULL if the caller's priority is no higher. With `tells`, a failure to lower it is a notice. */
struct deputy *deputy_open(struct job *job, bool tells);

/* Accepts NULL. */
void deputy_close(struct deputy *deputy);
