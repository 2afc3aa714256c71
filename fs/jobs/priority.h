/* Carries a tool's CPU and I/O priority, from nice, chrt or ionice, to its job in the daemon. */
#pragma once

#include "fs/jobs/job.h"

/* Adds the calling thread's "nice", "cpu_idle" and "io_priority" to a request. */
void priority_describe(json_object *request);

/*
 * Calls `run` at the request's priority, where that is lower than the caller's, and waits for it.
 * Threads that `run` starts inherit the priority, so none of them may outlive it.
 */
void priority_run(struct job *job, void (*run)(struct job *job));
