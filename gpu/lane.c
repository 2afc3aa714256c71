/*
 * A batch's trip: its spans are copied side by side into a buffer on the device, cut into tasks,
 * and summed by one launch. Tasks and results are small, and stay in the host's memory.
 */
#include "gpu/gpu.h"

#include <string.h>

#include "gpu/device.h"

#define TASK_BYTES (64 * KIB) /* a longer span goes to several warps */
#define MAX_TASKS (LANE_MAX_SPANS + LANE_MAX_BYTES / TASK_BYTES)
#define COPY_ALIGN 256
#define BUFFER_BYTES (LANE_MAX_BYTES + (size_t)LANE_MAX_SPANS * COPY_ALIGN)

/* The pinned memory of one stream. */
struct exchange {
    char staging[BUFFER_BYTES]; /* for spans that are not pinned; laid out as on the device */
    struct task tasks[MAX_TASKS];
    uint64_t results[SUM_COUNT * MAX_TASKS];
};

struct lane {
    struct device *device;
    struct exchange *exchanges[LANE_STREAMS];
    uint64_t buffers[LANE_STREAMS];
};

/* Bytes that lie together on the host, and will on the device. */
struct stretch {
    uint64_t from;
    size_t offset, size;
};

static void lane_close(struct lane *lane)
{
    device_close(lane->device);
    free(lane);
}

static int lane_open(struct lane **out, struct error *error)
{
    struct lane *lane = calloc(1, sizeof(*lane));

    if (!lane)
        return fail(error, -ENOMEM, "out of memory");
    int result = device_open(NULL, &lane->device, error);
    if (result < 0) {
        free(lane);
        return result;
    }
    for (unsigned i = 0; i < LANE_STREAMS && result == 0; i++) {
        void *exchange = NULL;

        result = device_alloc_host(lane->device, sizeof(struct exchange), &exchange, error);
        lane->exchanges[i] = exchange;
        if (result == 0)
            result = device_alloc(lane->device, BUFFER_BYTES, &lane->buffers[i], error);
    }
    if (result == 0)
        *out = lane;
    else
        lane_close(lane);
    return result;
}

static int lane_pin(struct lane *lane, void *buffer, struct error *error)
{
    return device_pin(lane->device, buffer, PIPELINE_BUFFER_SIZE, error);
}

static int send_stretch(struct lane *lane, unsigned stream, struct stretch stretch,
                        struct error *error)
{
    if (stretch.size == 0)
        return 0;
    return device_copy(lane->device, stream, lane->buffers[stream] + stretch.offset, stretch.from,
                       stretch.size, error);
}

/* Queues the copies and writes the tasks. Returns the number of tasks, or a negative errno. */
static int send_batch(struct lane *lane, unsigned stream, const struct lane_batch *batch,
                      struct error *error)
{
    struct exchange *exchange = lane->exchanges[stream];
    struct stretch stretch = {0};
    int count = 0;

    for (size_t i = 0; i < batch->count; i++) {
        const struct span *span = &batch->spans[i];
        size_t offset = stretch.offset + stretch.size;
        uint64_t from = (uintptr_t)span->data;

        if (!batch->pinned[i])
            from = (uintptr_t)memcpy(exchange->staging + offset, span->data, span->size);

        /* Buffers are pinned one by one, and no copy may run from one into the next. */
        if (from != stretch.from + stretch.size || from % PIPELINE_BUFFER_SIZE == 0) {
            int result = send_stretch(lane, stream, stretch, error);
            if (result < 0)
                return result;
            offset = batch->pinned[i] ? ROUND_UP(offset, COPY_ALIGN) : offset;
            stretch = (struct stretch){from, offset};
        }
        stretch.size += span->size;
        for (size_t done = 0; done < span->size; done += TASK_BYTES)
            exchange->tasks[count++] = (struct task){lane->buffers[stream] + offset + done,
                                                     MIN(span->size - done, TASK_BYTES)};
    }
    int result = send_stretch(lane, stream, stretch, error);
    return result < 0 ? result : count;
}

static void combine_results(const struct exchange *exchange, struct lane_batch *batch)
{
    const uint64_t *result = exchange->results;
    size_t t = 0;

    for (struct span *span = batch->spans; span < batch->spans + batch->count; span++) {
        span->sums = (struct sums){0};
        for (size_t done = 0; done < span->size; done += TASK_BYTES, t++) {
            for_each_sum(id, batch->set)
                span->sums.value[id] = crc_combine(id, span->sums.value[id], *result++,
                                                   done ? exchange->tasks[t].size : 0);
        }
    }
}

static int lane_run(struct lane *lane, unsigned stream, struct lane_batch *batch,
                    struct error *error)
{
    struct exchange *exchange = lane->exchanges[stream];
    int count = send_batch(lane, stream, batch, error);

    if (count < 0)
        return count;
    struct launch launch = {.tasks = (uintptr_t)exchange->tasks,
                            .results = (uintptr_t)exchange->results,
                            .count = (uint32_t)count,
                            .set = batch->set,
                            .parts = 1};
    int result = device_launch(lane->device, device_stream(lane->device, stream), launch, error);
    if (result == 0)
        result = device_wait(lane->device, stream, error);
    if (result == 0)
        combine_results(exchange, batch);
    return result;
}

const struct lane_driver *gpu_driver(void)
{
    static const struct lane_driver driver = {lane_open, lane_close, lane_pin, lane_run};

    return &driver;
}

const char *gpu_build_description(void)
{
    return KERNEL_DESCRIPTION;
}
