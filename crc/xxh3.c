#include "crc/xxh3.h"

#include <xxhash.h>

/* Some builds of the library ship the dispatcher's header without its functions. */
#if defined(__x86_64__) && __has_include(<xxh_x86dispatch.h>)
#define XXH_DISPATCH_DISABLE_REPLACE
#include <xxh_x86dispatch.h>
#pragma weak XXH3_64bits_dispatch
#pragma weak XXH3_64bits_update_dispatch
#define FASTEST(function) (function##_dispatch ? function##_dispatch : (function))
#else
#define FASTEST(function) (function)
#endif

uint64_t xxh3_compute(const void *data, size_t size)
{
    return FASTEST(XXH3_64bits)(data, size);
}

struct xxh3_stream *xxh3_try_begin(void)
{
    XXH3_state_t *state = XXH3_createState();

    if (state)
        XXH3_64bits_reset(state);
    return (struct xxh3_stream *)state;
}

struct xxh3_stream *xxh3_begin(void)
{
    struct xxh3_stream *stream = xxh3_try_begin();

    if (!stream)
        abort();
    return stream;
}

void xxh3_add(struct xxh3_stream *stream, const void *data, size_t size)
{
    FASTEST(XXH3_64bits_update)((XXH3_state_t *)stream, data, size);
}

uint64_t xxh3_peek(const struct xxh3_stream *stream)
{
    return XXH3_64bits_digest((const XXH3_state_t *)stream);
}

uint64_t xxh3_end(struct xxh3_stream *stream)
{
    uint64_t sum = xxh3_peek(stream);

    XXH3_freeState((XXH3_state_t *)stream);
    return sum;
}
