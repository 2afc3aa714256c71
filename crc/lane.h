/* What the pipeline asks of a GPU. */
#pragma once

#include "crc/pipeline.h"

/* One thread feeds each stream, so that one batch is copied while another is summed. */
#define LANE_STREAMS 3
#define LANE_MAX_BYTES (8 * MIB)
#define LANE_MAX_SPANS 2048

struct lane;

struct lane_batch {
    sum_set set; /* CRCs only, and at least one */
    size_t count;
    struct span spans[LANE_MAX_SPANS]; /* none empty; LANE_MAX_BYTES in all, at most */
    bool pinned[LANE_MAX_SPANS];       /* the span lies within one pinned buffer */
};

/* Any thread may make any call. Those that can fail return a negative errno. */
struct lane_driver {
    /* -ENODEV means that the machine or the build has no GPU, which is no fault. */
    int (*open)(struct lane **out, struct error *error);

    /* Unpins the buffers too. */
    void (*close)(struct lane *lane);

    /* Lets the GPU read a buffer of PIPELINE_BUFFER_SIZE, aligned to that. One call at a time. */
    int (*pin)(struct lane *lane, void *buffer, struct error *error);

    /* Sets each span's sums, and sleeps meanwhile. One call at a time on each stream. */
    int (*run)(struct lane *lane, unsigned stream, struct lane_batch *batch, struct error *error);
};
