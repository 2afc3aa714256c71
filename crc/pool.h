/*
 * The buffers that a pipeline lends. They are cut from one mapping and pinned in order, so that
 * an address alone tells whether the GPU can read it. Any thread may call.
 */
#pragma once

#include "crc/lane.h"

struct pool;

/* NULL without memory. Every buffer must have been given back before pool_free(). */
struct pool *pool_new(void);
void pool_free(struct pool *pool);

/* Never waits: when the mapping is all lent, a buffer comes from the heap, or is NULL. */
void *pool_get(struct pool *pool);
void pool_put(struct pool *pool, void *buffer);

/* Whether the span lies within one buffer of the mapping; and within one that is pinned. */
bool pool_holds(const struct pool *pool, const struct span *span);
bool pool_is_pinned(const struct pool *pool, const struct span *span);

/* Pins each buffer of the mapping that has ever been lent, in use or not. */
int pool_pin(struct pool *pool, const struct lane_driver *driver, struct lane *lane,
             struct error *error);
