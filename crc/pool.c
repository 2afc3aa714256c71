#include "crc/pool.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>

/* Only the pages that are touched take memory. */
#define POOL_BUFFERS 128
#define MAPPING_SIZE ((POOL_BUFFERS + 1) * PIPELINE_BUFFER_SIZE)

struct pool {
    char *mapping;
    char *base;         /* the first buffer, aligned to its size */
    size_t capacity;    /* 0 if the address space was refused */
    atomic_size_t used; /* buffers ever lent; grows under `lock` */
    atomic_size_t pinned;

    pthread_mutex_t pin_lock; /* apart from `lock`, since pinning takes milliseconds */
    pthread_mutex_t lock;
    void *spare[POOL_BUFFERS]; /* a stack, to lend the one that is still in the cache */
    size_t spare_count;
};

struct pool *pool_new(void)
{
    struct pool *pool = calloc(1, sizeof(*pool));

    if (!pool)
        return NULL;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_mutex_init(&pool->pin_lock, NULL);
    pool->mapping = mmap(NULL, MAPPING_SIZE, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pool->mapping != MAP_FAILED) {
        pool->base = pool->mapping + -(uintptr_t)pool->mapping % PIPELINE_BUFFER_SIZE;
        pool->capacity = POOL_BUFFERS;
    }
    return pool;
}

void pool_free(struct pool *pool)
{
    if (!pool)
        return;
    if (pool->capacity)
        munmap(pool->mapping, MAPPING_SIZE);
    pthread_mutex_destroy(&pool->lock);
    pthread_mutex_destroy(&pool->pin_lock);
    free(pool);
}

static bool within_first(const struct pool *pool, size_t buffers, const void *data, size_t size)
{
    uintptr_t offset = (uintptr_t)data - (uintptr_t)pool->base;

    return offset / PIPELINE_BUFFER_SIZE < buffers &&
           size <= PIPELINE_BUFFER_SIZE - offset % PIPELINE_BUFFER_SIZE;
}

void *pool_get(struct pool *pool)
{
    void *buffer = NULL;

    pthread_mutex_lock(&pool->lock);
    if (pool->spare_count)
        buffer = pool->spare[--pool->spare_count];
    else if (pool->used < pool->capacity)
        buffer = pool->base + pool->used++ * PIPELINE_BUFFER_SIZE;
    pthread_mutex_unlock(&pool->lock);

    if (!buffer && posix_memalign(&buffer, PIPELINE_BUFFER_ALIGN, PIPELINE_BUFFER_SIZE) != 0)
        return NULL;
    return buffer;
}

void pool_put(struct pool *pool, void *buffer)
{
    if (!within_first(pool, pool->capacity, buffer, 0)) {
        free(buffer);
        return;
    }
    pthread_mutex_lock(&pool->lock);
    pool->spare[pool->spare_count++] = buffer;
    pthread_mutex_unlock(&pool->lock);
}

bool pool_holds(const struct pool *pool, const struct span *span)
{
    return within_first(pool, pool->capacity, span->data, span->size);
}

bool pool_is_pinned(const struct pool *pool, const struct span *span)
{
    return within_first(pool, pool->pinned, span->data, span->size);
}

int pool_pin(struct pool *pool, const struct lane_driver *driver, struct lane *lane,
             struct error *error)
{
    int result = 0;

    pthread_mutex_lock(&pool->pin_lock);
    while (result == 0 && pool->pinned < pool->used) {
        result = driver->pin(lane, pool->base + pool->pinned * PIPELINE_BUFFER_SIZE, error);
        if (result == 0)
            pool->pinned++;
    }
    pthread_mutex_unlock(&pool->pin_lock);
    return result;
}
