/* XXH3-64, from libxxhash. Its values cannot be combined, so a long input is a stream. */
#pragma once

#include "common/util.h"

struct xxh3_stream;

/* Of one buffer, with seed 0. Any thread may call. */
uint64_t xxh3_compute(const void *data, size_t size);

/* A stream belongs to one thread at a time. xxh3_end() frees it and returns the sum. */
struct xxh3_stream *xxh3_begin(void);
struct xxh3_stream *xxh3_try_begin(void); /* NULL without memory, where the other aborts */
void xxh3_add(struct xxh3_stream *stream, const void *data, size_t size);
uint64_t xxh3_peek(const struct xxh3_stream *stream); /* the sum so far */
uint64_t xxh3_end(struct xxh3_stream *stream);
