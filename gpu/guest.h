/*
 * The kernel as a guest in a program's own CUDA contexts: on the program's streams, and on data
 * that is on the device already. Any thread may call.
 */
#pragma once

#include "crc/pipeline.h"

#define GUEST_MAX_SPANS INT32_MAX

struct guest;

/* The arrays are where the device can reach them. */
struct guest_batch {
    sum_set set;       /* CRCs only, and at least one */
    const void *spans; /* an address and a size for each, of 64 bits */
    size_t count;      /* at least one */
    uint64_t *values;  /* for each span, one for each of `set` */
};

/* Loads the driver, and no more. -ENODEV if the machine or the build has no GPU. */
int guest_open(struct guest **out, struct error *error);

/* Waits for all work in each context that it has been in. Accepts NULL. */
void guest_close(struct guest *guest);

/* Queues the work on a CUstream. In a context that is new, it first loads and tests the kernel. */
int guest_run(struct guest *guest, const struct guest_batch *batch, void *stream,
              struct error *error);
