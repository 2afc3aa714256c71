#include "crc/backlog.h"

#include <string.h>

#include "common/thread.h"

#define RING_SIZE PIPELINE_BUFFER_SIZE
#define STEP (256 * KIB) /* so that each side can start on a part of what the other has in hand */
#define LINGER (20 * NS_PER_MS)

struct backlog {
    struct pipeline *pipeline;
    backlog_consumer *consume;
    void *context;
    pthread_t thread;
    bool joinable;

    pthread_mutex_t mutex;
    pthread_cond_t changed;
    uint8_t *ring; /* NULL unless the thread runs */
    uint64_t added, consumed;
    bool adding, closing;
};

struct backlog *backlog_open(struct pipeline *pipeline, backlog_consumer *consume, void *context)
{
    struct backlog *b = xcalloc(1, sizeof(*b));

    *b = (struct backlog){pipeline, consume, context, .mutex = PTHREAD_MUTEX_INITIALIZER};
    condition_init(&b->changed);
    return b;
}

/* How much of `size` can be taken in one step from this position on. */
static size_t step_from(uint64_t position, uint64_t size)
{
    return MIN(MIN(size, STEP), RING_SIZE - position % RING_SIZE);
}

static bool await_bytes(struct backlog *b)
{
    int64_t deadline = monotonic_ns() + LINGER;

    while (b->consumed == b->added && !b->closing) {
        if (b->adding)
            pthread_cond_wait(&b->changed, &b->mutex);
        else if (monotonic_ns() < deadline)
            condition_wait_until(&b->changed, &b->mutex, deadline);
        else
            break;
    }
    return b->consumed < b->added;
}

static void *work(void *backlog)
{
    struct backlog *b = backlog;

    pthread_mutex_lock(&b->mutex);
    while (await_bytes(b)) {
        const uint8_t *data = b->ring + b->consumed % RING_SIZE;
        size_t size = step_from(b->consumed, b->added - b->consumed);
        pthread_mutex_unlock(&b->mutex);
        b->consume(b->context, data, size);
        busy_mutex_lock(&b->mutex);
        b->consumed += size;
        pthread_cond_broadcast(&b->changed);
    }
    pipeline_put_buffer(b->pipeline, b->ring);
    pipeline_return_core(b->pipeline);
    b->ring = NULL;
    pthread_mutex_unlock(&b->mutex);
    return NULL;
}

/* With the mutex held. */
static bool start(struct backlog *b)
{
    if (!pipeline_borrow_core(b->pipeline))
        return false;
    if (b->joinable)
        pthread_join(b->thread, NULL);
    b->joinable = !thread_start(&b->thread, work, b);
    if (b->joinable)
        b->ring = pipeline_get_buffer(b->pipeline);
    else
        pipeline_return_core(b->pipeline);
    return b->joinable;
}

void backlog_add(struct backlog *b, const void *data, size_t size)
{
    const uint8_t *next = data, *end = next + size;

    busy_mutex_lock(&b->mutex);
    b->adding = b->ring || start(b);
    while (b->adding && next < end) {
        while (b->added - b->consumed == RING_SIZE)
            pthread_cond_wait(&b->changed, &b->mutex);

        uint8_t *room = b->ring + b->added % RING_SIZE;
        size_t step =
            step_from(b->added, MIN((size_t)(end - next), RING_SIZE - (b->added - b->consumed)));
        pthread_mutex_unlock(&b->mutex);
        memcpy(room, next, step);
        next += step;
        busy_mutex_lock(&b->mutex);
        b->added += step;
        b->adding = next < end;
        pthread_cond_broadcast(&b->changed);
    }
    b->adding = false;
    pthread_mutex_unlock(&b->mutex);
    if (next < end)
        b->consume(b->context, data, size);
}

void backlog_drain(struct backlog *b)
{
    if (!b)
        return;
    pthread_mutex_lock(&b->mutex);
    while (b->consumed < b->added)
        pthread_cond_wait(&b->changed, &b->mutex);
    pthread_mutex_unlock(&b->mutex);
}

void backlog_close(struct backlog *b)
{
    if (!b)
        return;
    pthread_mutex_lock(&b->mutex);
    b->closing = true;
    pthread_cond_broadcast(&b->changed);
    pthread_mutex_unlock(&b->mutex);
    if (b->joinable)
        pthread_join(b->thread, NULL);
    pthread_cond_destroy(&b->changed);
    pthread_mutex_destroy(&b->mutex);
    free(b);
}
