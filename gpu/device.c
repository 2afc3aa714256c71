#include "gpu/device.h"

#include <cuda.h>
#include <dlfcn.h>
#include <errno.h>

#include "crc/algorithm.h"

__asm__(".pushsection .rodata\n"
        ".balign 16\n"
        ".globl kernel_image\n"
        ".hidden kernel_image\n"
        "kernel_image: .incbin \"" KERNEL_IMAGE "\"\n"
        ".popsection");
extern const char kernel_image[] __attribute__((visibility("hidden")));

/* cuda.h renames some of these to the version that it declares, such as cuMemAlloc_v2. */
#define FOR_EACH_FUNCTION(X)     \
    X(cuInit)                    \
    X(cuGetErrorString)          \
    X(cuDeviceGet)               \
    X(cuDeviceGetAttribute)      \
    X(cuDevicePrimaryCtxRetain)  \
    X(cuDevicePrimaryCtxRelease) \
    X(cuCtxSetCurrent)           \
    X(cuModuleLoadData)          \
    X(cuModuleUnload)            \
    X(cuModuleGetFunction)       \
    X(cuFuncSetAttribute)        \
    X(cuStreamCreate)            \
    X(cuStreamSynchronize)       \
    X(cuStreamDestroy)           \
    X(cuEventCreate)             \
    X(cuEventRecord)             \
    X(cuEventSynchronize)        \
    X(cuEventDestroy)            \
    X(cuMemAlloc)                \
    X(cuMemFree)                 \
    X(cuMemHostAlloc)            \
    X(cuMemFreeHost)             \
    X(cuMemHostRegister)         \
    X(cuMemHostUnregister)       \
    X(cuMemcpyAsync)             \
    X(cuLaunchKernel)

#define DECLARE(function) __typeof__(function) *(function);
#define TEXT_OF(symbol) #symbol

struct memory {
    CUdeviceptr on_device;
    void *allocated, *pinned; /* one of the three is set */
};

struct device {
    FOR_EACH_FUNCTION(DECLARE)

    CUdevice handle;
    CUcontext context;
    CUmodule module;
    CUfunction kernel;
    CUstream streams[LANE_STREAMS];
    CUevent events[LANE_STREAMS];
    uint32_t multiprocessors, shared_bytes;
    uint64_t crcs;
    struct memory *memories;
    size_t memory_count;
};

static int explain(const struct device *device, const char *call, CUresult result,
                   struct error *error)
{
    const char *text = NULL;
    bool absent = result == CUDA_ERROR_NO_DEVICE || result == CUDA_ERROR_STUB_LIBRARY;

    device->cuGetErrorString(result, &text);
    return fail(error, absent ? -ENODEV : -EIO, "%s: %s (CUDA error %d)", call,
                text ? text : "unknown", (int)result);
}

/* Calls the driver, and returns from the calling function if that fails. */
#define TRY(function, ...)                                     \
    do {                                                       \
        CUresult result_ = device->function(__VA_ARGS__);      \
        if (result_ != CUDA_SUCCESS)                           \
            return explain(device, #function, result_, error); \
    } while (0)

static void remember(struct device *device, struct memory memory)
{
    device->memories = xrealloc(device->memories, device->memory_count + 1, sizeof(memory));
    device->memories[device->memory_count++] = memory;
}

int device_alloc(struct device *device, size_t size, uint64_t *out, struct error *error)
{
    CUdeviceptr address;

    TRY(cuCtxSetCurrent, device->context);
    TRY(cuMemAlloc, &address, size);
    remember(device, (struct memory){.on_device = address});
    *out = address;
    return 0;
}

int device_alloc_host(struct device *device, size_t size, void **out, struct error *error)
{
    TRY(cuCtxSetCurrent, device->context);
    TRY(cuMemHostAlloc, out, size, CU_MEMHOSTALLOC_DEVICEMAP);
    remember(device, (struct memory){.allocated = *out});
    return 0;
}

int device_pin(struct device *device, void *buffer, size_t size, struct error *error)
{
    TRY(cuCtxSetCurrent, device->context);
    TRY(cuMemHostRegister, buffer, size, 0);
    remember(device, (struct memory){.pinned = buffer});
    return 0;
}

int device_copy(struct device *device, unsigned stream, uint64_t to, uint64_t from, size_t size,
                struct error *error)
{
    TRY(cuCtxSetCurrent, device->context);
    TRY(cuMemcpyAsync, to, from, size, device->streams[stream]);
    return 0;
}

int device_launch(struct device *device, unsigned stream, struct launch launch, struct error *error)
{
    void *arguments[] = {&launch};

    launch.crcs = device->crcs;
    launch.shared_bytes = device->shared_bytes;
    TRY(cuCtxSetCurrent, device->context);
    TRY(cuLaunchKernel, device->kernel, MIN(launch.count, device->multiprocessors), 1, 1,
        BLOCK_THREADS, 1, 1, device->shared_bytes, device->streams[stream], arguments, NULL);
    return 0;
}

/* Waiting on the stream itself would spin; an event can be told to sleep. */
int device_wait(struct device *device, unsigned stream, struct error *error)
{
    TRY(cuCtxSetCurrent, device->context);
    TRY(cuEventRecord, device->events[stream], device->streams[stream]);
    TRY(cuEventSynchronize, device->events[stream]);
    return 0;
}

/* The library is never unloaded: it has threads of its own. */
static int load_driver(struct device *device, struct error *error)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    const char *missing = NULL;

    if (!library)
        return fail(error, -ENODEV, "there is no NVIDIA driver (%s)", dlerror());
#define LOAD(function)                                    \
    device->function = dlsym(library, TEXT_OF(function)); \
    missing = device->function ? missing : #function;
    FOR_EACH_FUNCTION(LOAD)
    return missing ? fail(error, -ENOSYS, "the NVIDIA driver is too old: it has no %s", missing)
                   : 0;
}

static int open_context(struct device *device, struct error *error)
{
    int multiprocessors, shared_limit;

    TRY(cuInit, 0);
    TRY(cuDeviceGet, &device->handle, 0);
    TRY(cuDeviceGetAttribute, &multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
        device->handle);
    TRY(cuDeviceGetAttribute, &shared_limit, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
        device->handle);
    device->multiprocessors = (uint32_t)multiprocessors;

    /* Chips that have nothing to opt in to may report 0. Every one has 32 KiB. */
    device->shared_bytes = MAX_SHARED_BYTES;
    while (device->shared_bytes > MAX((uint32_t)shared_limit, 32 * KIB))
        device->shared_bytes /= 2;

    TRY(cuDevicePrimaryCtxRetain, &device->context, device->handle);
    TRY(cuCtxSetCurrent, device->context);
    TRY(cuModuleLoadData, &device->module, kernel_image);
    TRY(cuModuleGetFunction, &device->kernel, device->module, KERNEL_NAME);
    TRY(cuFuncSetAttribute, device->kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
        (int)device->shared_bytes);
    for (unsigned i = 0; i < LANE_STREAMS; i++) {
        TRY(cuStreamCreate, &device->streams[i], CU_STREAM_NON_BLOCKING);
        TRY(cuEventCreate, &device->events[i], CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING);
    }
    return 0;
}

static void describe_crc(enum sum_id id, struct warp_crc *crc)
{
    uint64_t bytes = sum_bytes(id), one = 1ULL << (8 * bytes - 1);

    *crc = (struct warp_crc){bytes, algorithms[id].polynomial};
    for (uint64_t i = 0; i < 256 * bytes; i++)
        crc->advance[i] = crc_shift(id, i % 256 << i / 256 * 8, ROW_BYTES);
    for (uint64_t i = 0; i < ROW_BYTES / bytes; i++)
        crc->position[i] = crc_shift(id, one, ROW_BYTES - i * bytes);
}

static int upload_crcs(struct device *device, struct error *error)
{
    size_t size = CRC_COUNT * sizeof(struct warp_crc);
    void *host = NULL;
    int result = device_alloc_host(device, size, &host, error);

    if (result < 0)
        return result;
    for_each_sum(id, SUMS_CRC)
        describe_crc(id, (struct warp_crc *)host + id);
    result = device_alloc(device, size, &device->crcs, error);
    if (result == 0)
        result = device_copy(device, 0, device->crcs, (uintptr_t)host, size, error);
    return result < 0 ? result : device_wait(device, 0, error);
}

int device_open(struct device **out, struct error *error)
{
    struct device *device = xcalloc(1, sizeof(*device));
    int result = load_driver(device, error);

    if (result == 0)
        result = open_context(device, error);
    if (result == 0)
        result = upload_crcs(device, error);
    if (result == 0)
        *out = device;
    else
        device_close(device);
    return result;
}

/* Errors are ignored: after a fault every call fails, and the context takes the rest with it. */
static void close_context(struct device *device)
{
    device->cuCtxSetCurrent(device->context);
    for (unsigned i = 0; i < LANE_STREAMS && device->streams[i]; i++) {
        device->cuStreamSynchronize(device->streams[i]);
        device->cuStreamDestroy(device->streams[i]);
        if (device->events[i])
            device->cuEventDestroy(device->events[i]);
    }
    for (size_t i = 0; i < device->memory_count; i++) {
        const struct memory *memory = &device->memories[i];

        if (memory->pinned)
            device->cuMemHostUnregister(memory->pinned);
        else if (memory->allocated)
            device->cuMemFreeHost(memory->allocated);
        else
            device->cuMemFree(memory->on_device);
    }
    if (device->module)
        device->cuModuleUnload(device->module);
    device->cuCtxSetCurrent(NULL);
    device->cuDevicePrimaryCtxRelease(device->handle);
}

void device_close(struct device *device)
{
    if (device->context)
        close_context(device);
    free(device->memories);
    free(device);
}
