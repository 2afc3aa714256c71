/* Inside lib/: an engine, and what the public functions share. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "crc/pipeline.h"
#include "lib/crcfs.h"
#include "lib/steering.h"

struct crcfs_engine {
    enum engine kind;
    unsigned threads;
    bool maps_files;
    struct pipeline *pipeline;

    atomic_uint readers;        /* threads that are reading ranges */
    _Atomic uint64_t own_bytes; /* summed on the CPU, past the pipeline */

    pthread_mutex_t lock; /* guards all below */
    struct steering steering;
    struct guest *guest; /* NULL until data on a device is summed */
};

/* This thread's, which crcfs_error() shows. */
struct error *last_error(void);

/* fail() into that. A macro, so that an analyser can see the code come back. */
#define refuse(code, ...) (fail(last_error(), code, __VA_ARGS__), code)

/* Checks the arguments that every call on a batch has. */
int check_batch(const struct crcfs_engine *engine, unsigned sums, const void *items, size_t count,
                const uint64_t *values);

/* Writes those in `set` as the values of item `index`. */
void put_values(uint64_t *values, size_t index, sum_set set, const struct sums *sums);
