/*
 * Batches that wait for a lane, and the pieces that lanes take from them. A CRC is linear, so a
 * span can be cut anywhere and its pieces added up in any order. The caller does the locking.
 */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "crc/pipeline.h"

/* One batch, on its caller's stack. */
struct request {
    sum_set set;         /* CRCs only */
    bool counted;        /* in the statistics */
    bool pinnable;       /* the GPU can read it with no copy on the host */
    struct span *span;   /* the first with bytes left to take... */
    size_t offset;       /* ...and where they start */
    uint64_t untaken;    /* bytes; the request is in the queue until this is 0 */
    uint64_t unfinished; /* bytes; the caller waits until this is 0 */
    pthread_cond_t wake;
    TAILQ_ENTRY(request) link;
};

TAILQ_HEAD(queue, request);

/* Where the sums of a part of a span belong. */
struct piece {
    struct request *request;
    struct span *whole;
};

/* What one thread has taken: parts[i] is the data of pieces[i]. The taker supplies the arrays. */
struct load {
    struct piece *pieces;
    struct span *parts;
    size_t count, max_count;
    uint64_t bytes, max_bytes;
    sum_set set; /* every sum that its requests want */
};

/* Moves as much of `request` into `load` as fits. No part is empty. */
void queue_take(struct queue *queue, struct request *request, struct load *load);

/* Adds the parts' sums to their spans and wakes whoever is done. Returns the bytes to count. */
uint64_t queue_finish(const struct load *load);
