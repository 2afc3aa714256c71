/* A GPU lane that has been opened, tested against the CPU and timed. */
#pragma once

#include "crc/costs.h"
#include "crc/pool.h"

struct offload {
    const struct lane_driver *driver;
    struct pool *pool;
    struct lane *lane; /* NULL until opened */
};

/* Takes as long as CUDA takes to start. -ENODEV means that there is no GPU. */
int offload_open(struct offload *offload, struct gpu_costs *costs, struct error *error);
void offload_close(struct offload *offload);

/* Pins what the pool has lent, and runs the batch. Returns the run's nanoseconds, or -errno. */
int64_t offload_run(const struct offload *offload, unsigned stream, struct lane_batch *batch,
                    struct error *error);

/* Fills `size` bytes with data to test a GPU on. */
void offload_noise(uint64_t *words, size_t size);
