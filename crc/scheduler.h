/* Shares batches of CRCs among their callers, the CPU's workers and the GPU. */
#pragma once

#include "crc/pool.h"

struct scheduler;

/* The pool must outlive it. No run may be in progress at scheduler_free(). */
struct scheduler *scheduler_new(const struct pipeline_config *config, struct pool *pool);
void scheduler_free(struct scheduler *scheduler);

/* As pipeline_start_gpu(). */
int scheduler_start_gpu(struct scheduler *scheduler, struct error *error);

/* Adds the CRCs in `set` to the spans' sums, where they must be 0. Any thread may call. */
void scheduler_run(struct scheduler *scheduler, sum_set set, struct span *spans, size_t count,
                   bool counted);

/* The bytes of `counted` runs, and the GPU's figures. */
struct pipeline_stats scheduler_stats(struct scheduler *scheduler);
