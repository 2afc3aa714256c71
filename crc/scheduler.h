/* Shares batches of CRCs among their callers, the CPU's workers and the GPU. */
#pragma once

#include "crc/pool.h"
#include "crc/queue.h"

/* NULL without memory. The pool must outlive it. No run may be in progress when it is freed. */
struct scheduler *scheduler_new(const struct pipeline_config *config, struct reporter reporter,
                                struct pool *pool);
void scheduler_free(struct scheduler *scheduler);

/* As pipeline_start_gpu(). */
int scheduler_start_gpu(struct scheduler *scheduler, struct error *error);

/* Adds the CRCs in `set` to the spans' sums, where they must be 0. Any thread may call. */
void scheduler_run(struct scheduler *scheduler, sum_set set, struct span *spans, size_t count,
                   bool counted);

/*
 * The same for one span, not empty, in two steps: the GPU sums it between them, or if it cannot,
 * the caller does in the second. The request and the span must stay in place until then.
 */
void scheduler_hand_over(struct scheduler *scheduler, struct request *request, sum_set set,
                         struct span *span);
void scheduler_collect(struct scheduler *scheduler, struct request *request);

/* Whether the GPU has started, and has not failed. */
bool scheduler_has_gpu(struct scheduler *scheduler);

/* A thread of the caller's has worked so long with every core taken. Enough of it starts CUDA. */
void scheduler_note_crowding(struct scheduler *scheduler, int64_t worked_ns);

/* The bytes of `counted` runs, and the GPU's figures. */
struct pipeline_stats scheduler_stats(struct scheduler *scheduler);
