/* The hybrid pipeline: a batch of spans goes in, each span's sums come out. */
#pragma once

#include "common/log.h"
#include "crc/sum.h"

#define PIPELINE_BUFFER_SIZE (2 * MIB)
#define PIPELINE_BUFFER_ALIGN 4096
#define PIPELINE_MAX_THREADS 1024

enum engine {
    ENGINE_AUTO,
    ENGINE_CPU,
    ENGINE_GPU,
};

struct span {
    const void *data; /* any alignment */
    size_t size;      /* any length, 0 too */
    struct sums sums; /* the result */
};

struct lane_driver;
struct pipeline;
struct scheduler;

/* Of batches that held XXH3, whose hashes run one at a time so that each can be timed. */
struct hash_times {
    _Atomic uint64_t bytes[SUM_COUNT], ns[SUM_COUNT];
};

struct pipeline_config {
    enum engine engine;
    unsigned threads;              /* CPU workers, callers included; 0 for one per core */
    const struct lane_driver *gpu; /* or NULL */
    struct hash_times *times;      /* to add to, or NULL; pipelines may share it */
};

/* Where the one line goes that tells of a GPU that has failed. Any thread may call it. */
struct reporter {
    void (*report)(void *context, const char *text); /* or NULL */
    void *context;
};

struct pipeline_stats {
    uint64_t cpu_bytes, gpu_bytes;
    uint64_t gpu_batches, gpu_errors;
};

/* To and from "auto", "cpu" and "gpu". The second is false for any other name. */
const char *engine_name(enum engine engine);
bool engine_find(const char *name, enum engine *engine);

/*
 * Starts no thread and touches no GPU until there is work for one, except that ENGINE_GPU opens
 * its lane now and fails without it. A pipeline does not survive a fork.
 */
int pipeline_open(const struct pipeline_config *config, struct pipeline **out, struct error *error);
void pipeline_close(struct pipeline *pipeline);

/* The same, for the library: that line goes to `reporter`, and not to the log. */
int pipeline_open_reporting(const struct pipeline_config *config, struct reporter reporter,
                            struct pipeline **out, struct error *error);

/* Opens the GPU's lane now, where ENGINE_AUTO would wait for a need. Call it before any run. */
int pipeline_start_gpu(struct pipeline *pipeline, struct error *error);

/* What `threads` = 0 stands for: the cores that this process may use. */
unsigned pipeline_default_threads(void);

/* Sums every span and returns when all are done. Any number of threads may call; it cannot fail. */
void pipeline_run(struct pipeline *pipeline, sum_set set, struct span *spans, size_t count);

/* Lends a buffer that suits O_DIRECT, and that a GPU in use can read with no copy on the host. */
void *pipeline_get_buffer(struct pipeline *pipeline);
void pipeline_put_buffer(struct pipeline *pipeline, void *buffer);

/* NULL without memory, where pipeline_get_buffer() aborts. */
void *pipeline_try_buffer(struct pipeline *pipeline);

/* For a caller that decides by itself what the GPU is to get. */
struct scheduler *pipeline_scheduler(struct pipeline *pipeline);

/* For a thread of the caller's own: false if all but one of `threads` have been borrowed. */
bool pipeline_borrow_core(struct pipeline *pipeline);
void pipeline_return_core(struct pipeline *pipeline);

/* The totals since it was opened. */
struct pipeline_stats pipeline_stats(struct pipeline *pipeline);
