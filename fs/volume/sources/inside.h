/* Inside fs/volume/sources: a volume's sources. */
#pragma once

#include "common/lock.h"
#include "fs/volume/sources/mirror.h"
#include "fs/volume/sources/packs.h"
#include "fs/volume/sources/sources.h"

struct sources {
    struct home *home;
    struct catalog *catalog;
    struct packs *packs;
    struct mirror *mirror;
    pthread_mutex_t configuring;
};

/* The bytes that a file of this size has in a stripe. */
static inline struct range stripe_range(uint64_t number, uint64_t file_size)
{
    return (struct range){MIN(number * STRIPE_SIZE, file_size),
                          MIN((number + 1) * STRIPE_SIZE, file_size)};
}

/* rebuild.c: puts right the blocks of a segment that parity says are wrong, as far as it can. */
int rebuild_segment(struct search *search, struct range segment, struct decoder *decoder,
                    uint8_t *data);
