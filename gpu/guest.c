#include "gpu/guest.h"

#include <pthread.h>
#include <string.h>

#include "crc/offload.h"
#include "gpu/device.h"
#include "gpu/driver.h"

#define TRIAL_BYTES (256 * KIB)

struct visit {
    CUcontext context;
    struct device *device;
    struct visit *next;
};

struct guest {
    struct driver driver;
    pthread_mutex_t lock; /* guards `visits` */
    struct visit *visits;
};

/* The lengths at which the kernel changes its path. The last is shared among warps. */
static const uint64_t trial_sizes[] = {4096, 0, 1, 15, 16, 33, 511, 512, 529, 4625, 200003};

struct trial {
    uint64_t noise[TRIAL_BYTES / 8];
    struct task tasks[ARRAY_SIZE(trial_sizes)];
    uint64_t results[ARRAY_SIZE(trial_sizes) * SUM_COUNT];
};

static int try_set(struct device *device, struct trial *trial, sum_set set, struct error *error)
{
    struct launch launch = {.tasks = (uintptr_t)trial->tasks,
                            .results = (uintptr_t)trial->results,
                            .count = ARRAY_SIZE(trial->tasks),
                            .set = set,
                            .parts = device_parts(device, ARRAY_SIZE(trial->tasks))};
    const uint64_t *value = trial->results;
    int result = device_launch(device, device_stream(device, 0), launch, error);

    if (result == 0)
        result = device_wait(device, 0, error);
    for (size_t t = 0; t < launch.count && result == 0; t++) {
        size_t size = trial->tasks[t].size;
        struct sums right = sums_compute(set, (const void *)trial->tasks[t].address, size);

        for_each_sum(id, set)
            if (*value++ != right.value[id])
                result = fail(error, -EIO, "the GPU gave a wrong sum for %zu known bytes", size);
    }
    return result;
}

/* Nobody checks these sums on the CPU afterwards, so the kernel must first agree with it. */
static int test_answers(struct device *device, struct error *error)
{
    void *memory = NULL;
    int result = device_alloc_host(device, sizeof(struct trial), &memory, error);

    if (result < 0)
        return result;
    struct trial *trial = memory;
    uint64_t address = (uintptr_t)trial->noise;

    offload_noise(trial->noise, sizeof(trial->noise));
    for (size_t t = 0; t < ARRAY_SIZE(trial_sizes); address += trial_sizes[t++])
        trial->tasks[t] = (struct task){address, trial_sizes[t]};
    for (sum_set set = 1; set <= SUMS_CRC && result == 0; set++)
        result = try_set(device, trial, set, error);
    return result;
}

/* With the lock held. A context that fails is not remembered, and so is tried again. */
static int find_device(struct guest *guest, CUcontext context, struct device **out,
                       struct error *error)
{
    for (const struct visit *known = guest->visits; known; known = known->next) {
        if (known->context == context) {
            *out = known->device;
            return 0;
        }
    }

    struct visit *visit = calloc(1, sizeof(*visit));
    if (!visit)
        return fail(error, -ENOMEM, "out of memory");
    int result = device_open(context, &visit->device, error);
    if (result == 0)
        result = test_answers(visit->device, error);
    if (result < 0) {
        if (visit->device)
            device_close(visit->device);
        free(visit);
        return result;
    }
    visit->context = context;
    visit->next = guest->visits;
    guest->visits = visit;
    *out = visit->device;
    return 0;
}

/* A kernel that touched the host's ordinary memory would ruin the program's whole context. */
static int translate(struct device *device, const char *name, const void *array, uint64_t *out,
                     struct error *error)
{
    struct error cause;

    if (device_translate(device, array, out, &cause) < 0)
        return fail(error, -EFAULT, "the %s must be in device, managed or pinned memory (%s)", name,
                    cause.text);
    return 0;
}

int guest_run(struct guest *guest, const struct guest_batch *batch, void *stream,
              struct error *error)
{
    struct launch launch = {.count = (uint32_t)batch->count, .set = batch->set};
    struct device *device = NULL;
    CUcontext context;

    TRY(&guest->driver, cuStreamGetCtx, stream, &context);
    pthread_mutex_lock(&guest->lock);
    int result = find_device(guest, context, &device, error);
    pthread_mutex_unlock(&guest->lock);

    if (result == 0)
        result = translate(device, "spans", batch->spans, &launch.tasks, error);
    if (result == 0)
        result = translate(device, "values", batch->values, &launch.results, error);
    if (result < 0)
        return result;
    launch.parts = device_parts(device, launch.count);
    return device_launch(device, stream, launch, error);
}

int guest_open(struct guest **out, struct error *error)
{
    struct driver driver;
    int result = driver_load(&driver, error);

    if (result < 0)
        return result;
    struct guest *guest = malloc(sizeof(*guest));
    if (!guest)
        return fail(error, -ENOMEM, "out of memory");
    *guest = (struct guest){driver, PTHREAD_MUTEX_INITIALIZER};
    *out = guest;
    return 0;
}

void guest_close(struct guest *guest)
{
    if (!guest)
        return;
    for (struct visit *visit = guest->visits, *next; visit; visit = next) {
        next = visit->next;
        device_close(visit->device);
        free(visit);
    }
    pthread_mutex_destroy(&guest->lock);
    free(guest);
}
