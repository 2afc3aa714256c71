#include "gpu/device.h"

#include "crc/kernel.h"
#include "gpu/driver.h"

__asm__(".pushsection .rodata\n"
        ".balign 16\n"
        ".globl kernel_image\n"
        ".hidden kernel_image\n"
        "kernel_image: .incbin \"" KERNEL_IMAGE "\"\n"
        ".popsection");
extern const char kernel_image[] __attribute__((visibility("hidden")));

/* With more turns than this for each warp, finding the empty ones would cost more than it gains. */
#define TURNS_PER_WARP 16

_Static_assert(PAIR_SET == SUMS_PAIR && PAIR_ID == CRC_COUNT, "the kernel's numbers are sum.h's");

struct memory {
    CUdeviceptr on_device;
    void *allocated, *pinned; /* one of the three is set */
};

struct device {
    struct driver driver;
    CUdevice handle;
    CUcontext context;
    bool is_guest; /* the context is someone else's */
    CUmodule module;
    CUfunction kernel;
    CUstream streams[LANE_STREAMS];
    CUevent events[LANE_STREAMS];
    uint32_t multiprocessors, shared_bytes;
    uint64_t crcs;
    struct memory *memories;
    size_t memory_count;
};

#define CALL(function, ...) TRY(&device->driver, function, __VA_ARGS__)

/* The thread may be a program's own, with a context and a mode of capture of its own. */
struct visit {
    struct device *device;
    CUstreamCaptureMode mode;
};

/* In any other mode, allocating would spoil a graph that another thread is capturing. */
static struct visit begin_visit(struct device *device)
{
    struct visit visit = {device, CU_STREAM_CAPTURE_MODE_RELAXED};

    device->driver.cuThreadExchangeStreamCaptureMode(&visit.mode);
    return visit;
}

static void end_visit(struct visit *visit)
{
    CUcontext context;

    visit->device->driver.cuThreadExchangeStreamCaptureMode(&visit->mode);
    visit->device->driver.cuCtxPopCurrent(&context);
}

#define VISIT() __attribute__((cleanup(end_visit), unused)) struct visit visit = begin_visit(device)

/* Until the function returns. */
#define ENTER_CONTEXT()                      \
    CALL(cuCtxPushCurrent, device->context); \
    VISIT()

/* Comes before the allocation, so that nothing can fail after it. */
static int make_room(struct device *device, struct error *error)
{
    struct memory *more = reallocarray(device->memories, device->memory_count + 1, sizeof(*more));

    if (!more)
        return fail(error, -ENOMEM, "out of memory");
    device->memories = more;
    return 0;
}

int device_alloc(struct device *device, size_t size, uint64_t *out, struct error *error)
{
    CUdeviceptr address;

    if (make_room(device, error) < 0)
        return -ENOMEM;
    ENTER_CONTEXT();
    CALL(cuMemAlloc, &address, size);
    device->memories[device->memory_count++] = (struct memory){.on_device = address};
    *out = address;
    return 0;
}

int device_alloc_host(struct device *device, size_t size, void **out, struct error *error)
{
    if (make_room(device, error) < 0)
        return -ENOMEM;
    ENTER_CONTEXT();
    CALL(cuMemHostAlloc, out, size, CU_MEMHOSTALLOC_DEVICEMAP);
    device->memories[device->memory_count++] = (struct memory){.allocated = *out};
    return 0;
}

int device_pin(struct device *device, void *buffer, size_t size, struct error *error)
{
    if (make_room(device, error) < 0)
        return -ENOMEM;
    ENTER_CONTEXT();
    CALL(cuMemHostRegister, buffer, size, 0);
    device->memories[device->memory_count++] = (struct memory){.pinned = buffer};
    return 0;
}

int device_translate(struct device *device, const void *pointer, uint64_t *out, struct error *error)
{
    CUdeviceptr address = 0;

    ENTER_CONTEXT();
    CALL(cuPointerGetAttribute, &address, CU_POINTER_ATTRIBUTE_DEVICE_POINTER, (uintptr_t)pointer);
    *out = address;
    return 0;
}

void *device_stream(const struct device *device, unsigned stream)
{
    return device->streams[stream];
}

int device_copy(struct device *device, unsigned stream, uint64_t to, uint64_t from, size_t size,
                struct error *error)
{
    ENTER_CONTEXT();
    CALL(cuMemcpyAsync, to, from, size, device->streams[stream]);
    return 0;
}

static uint32_t common_divisor(uint32_t a, uint32_t b)
{
    while (b) {
        uint32_t rest = a % b;

        a = b;
        b = rest;
    }
    return a;
}

/* With a divisor in common, the first turns of the tasks would all go to a few of the warps. */
uint32_t device_parts(const struct device *device, uint32_t count)
{
    uint32_t warps = device->multiprocessors * (BLOCK_THREADS / WARP_THREADS);
    uint32_t parts = MAX(MIN(TURNS_PER_WARP * warps / count, warps), 1);

    while (common_divisor(parts, warps) > 1)
        parts--;
    return parts;
}

int device_launch(struct device *device, void *stream, struct launch launch, struct error *error)
{
    void *arguments[] = {&launch};
    size_t results = (size_t)launch.count * (size_t)__builtin_popcount(launch.set);

    launch.crcs = device->crcs;
    launch.columns = launch.set;
    launch.shared_bytes = device->shared_bytes;
    ENTER_CONTEXT();
    if (launch.parts > 1)
        CALL(cuMemsetD8Async, launch.results, 0, results * sizeof(uint64_t), stream);
    CALL(cuLaunchKernel, device->kernel, MIN(launch.count * launch.parts, device->multiprocessors),
         1, 1, BLOCK_THREADS, 1, 1, device->shared_bytes, stream, arguments, NULL);
    return 0;
}

/* Waiting on the stream itself would spin; an event can be told to sleep. */
int device_wait(struct device *device, unsigned stream, struct error *error)
{
    ENTER_CONTEXT();
    CALL(cuEventRecord, device->events[stream], device->streams[stream]);
    CALL(cuEventSynchronize, device->events[stream]);
    return 0;
}

static int retain_primary_context(struct device *device, struct error *error)
{
    CALL(cuInit, 0);
    CALL(cuDeviceGet, &device->handle, 0);
    CALL(cuDevicePrimaryCtxRetain, &device->context, device->handle);
    return 0;
}

static int load_kernel(struct device *device, struct error *error)
{
    int multiprocessors, shared_limit;

    ENTER_CONTEXT();
    CALL(cuCtxGetDevice, &device->handle);
    CALL(cuDeviceGetAttribute, &multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
         device->handle);
    CALL(cuDeviceGetAttribute, &shared_limit, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
         device->handle);
    device->multiprocessors = (uint32_t)multiprocessors;

    /* Chips that have nothing to opt in to may report 0. Every one has 32 KiB. */
    device->shared_bytes = MAX_SHARED_BYTES;
    while (device->shared_bytes > MAX((uint32_t)shared_limit, 32 * KIB))
        device->shared_bytes /= 2;

    CALL(cuModuleLoadData, &device->module, kernel_image);
    CALL(cuModuleGetFunction, &device->kernel, device->module, KERNEL_NAME);
    CALL(cuFuncSetAttribute, device->kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
         (int)device->shared_bytes);
    for (unsigned i = 0; i < LANE_STREAMS; i++) {
        CALL(cuStreamCreate, &device->streams[i], CU_STREAM_NON_BLOCKING);
        CALL(cuEventCreate, &device->events[i], CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING);
    }
    return 0;
}

static void describe_crc(const struct crc *crc, uint64_t bytes, struct warp_crc *out)
{
    uint64_t one = 1ULL << (8 * bytes - 1);

    *out = (struct warp_crc){bytes, crc->polynomial};
    for (uint64_t i = 0; i < 256 * bytes; i++)
        out->advance[i] = best_kernel->shift(crc, i % 256 << i / 256 * 8, ROW_BYTES);
    for (uint64_t i = 0; i < ROW_BYTES / bytes; i++)
        out->position[i] = best_kernel->shift(crc, one, ROW_BYTES - i * bytes);
    for (size_t k = 0; k < ARRAY_SIZE(out->power); k++)
        out->power[k] = best_kernel->shift(crc, one, 1ULL << k);
}

static int upload_crcs(struct device *device, struct error *error)
{
    size_t size = (PAIR_ID + 1) * sizeof(struct warp_crc);
    void *host = NULL;
    int result = device_alloc_host(device, size, &host, error);

    if (result < 0)
        return result;
    for_each_sum(id, SUMS_CRC)
        describe_crc(&crcs[id], sum_bytes(id), (struct warp_crc *)host + id);
    describe_crc(&crc_pair, 8, (struct warp_crc *)host + PAIR_ID);
    result = device_alloc(device, size, &device->crcs, error);
    if (result == 0)
        result = device_copy(device, 0, device->crcs, (uintptr_t)host, size, error);
    return result < 0 ? result : device_wait(device, 0, error);
}

int device_open(void *context, struct device **out, struct error *error)
{
    struct device *device = calloc(1, sizeof(*device));

    if (!device)
        return fail(error, -ENOMEM, "out of memory");
    int result = driver_load(&device->driver, error);
    if (result < 0) {
        free(device);
        return result;
    }
    device->context = context;
    device->is_guest = context;
    if (!context)
        result = retain_primary_context(device, error);
    if (result == 0)
        result = load_kernel(device, error);
    if (result == 0)
        result = upload_crcs(device, error);
    if (result == 0)
        *out = device;
    else
        device_close(device);
    return result;
}

/* Errors are ignored: after a fault every call fails, and the context takes the rest with it. */
static void empty_context(struct device *device)
{
    const struct driver *driver = &device->driver;

    if (device->is_guest)
        driver->cuCtxSynchronize(); /* its owner's streams may still be running the kernel */
    for (unsigned i = 0; i < LANE_STREAMS && device->streams[i]; i++) {
        driver->cuStreamSynchronize(device->streams[i]);
        driver->cuStreamDestroy(device->streams[i]);
        if (device->events[i])
            driver->cuEventDestroy(device->events[i]);
    }
    for (size_t i = 0; i < device->memory_count; i++) {
        const struct memory *memory = &device->memories[i];

        if (memory->pinned)
            driver->cuMemHostUnregister(memory->pinned);
        else if (memory->allocated)
            driver->cuMemFreeHost(memory->allocated);
        else
            driver->cuMemFree(memory->on_device);
    }
    if (device->module)
        driver->cuModuleUnload(device->module);
}

void device_close(struct device *device)
{
    if (device->context && device->driver.cuCtxPushCurrent(device->context) == CUDA_SUCCESS) {
        VISIT();
        empty_context(device);
    }
    if (device->context && !device->is_guest)
        device->driver.cuDevicePrimaryCtxRelease(device->handle);
    free(device->memories);
    free(device);
}
