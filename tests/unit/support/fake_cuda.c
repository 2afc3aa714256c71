/*
 * A stand-in for libcuda.so.1, for tests. It aborts on a misuse of the API: no current context,
 * a stream or a kernel of another context, memory that is out of bounds or not pinned, anything
 * left when a context goes. A stream's work is put off until someone waits for it, so a missing
 * wait gives wrong sums.
 *
 * cuInit() reads
 *   FAKE_CUDA_FAIL=FUNCTION:N  that function's Nth call fails, and all calls after; or any:N
 *   FAKE_CUDA_WRONG=1          the kernel flips a bit of its first results
 *   FAKE_CUDA_SHARED=BYTES     the most shared memory that a block may ask for
 *   FAKE_CUDA_LOG=FILE         gets a line for cuInit(), and one with the bytes of each kernel
 */
#include <cuda.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "crc/sum.h"
#include "tests/unit/support/fake_grid.h"

#define FATBIN_MAGIC 0xba55ed50
#define MAX_NESTING 8
#define DEFAULT_SHARED_BYTES (48 * 1024)

#define REQUIRE(condition)                                                     \
    do {                                                                       \
        if (!(condition)) {                                                    \
            fprintf(stderr, "fake CUDA: %s needs %s\n", __func__, #condition); \
            abort();                                                           \
        }                                                                      \
    } while (0)

/* Each function starts with one of these, and then holds the lock until it returns. */
#define LOCKED() __attribute__((cleanup(unlock), unused)) int held = pthread_mutex_lock(&lock)
#define IN_CONTEXT() \
    LOCKED();        \
    REQUIRE(current() && current()->users)
#define FALLIBLE(prologue)  \
    prologue();             \
    if (injected(__func__)) \
    return CUDA_ERROR_UNKNOWN

enum kind {
    ON_DEVICE = 1,
    ALLOCATED = 2,
    REGISTERED = 4,
};

struct region {
    enum kind kind;
    CUcontext context;
    CUdeviceptr start;
    size_t size;
};

struct operation {
    CUdeviceptr to, from; /* from 0 to clear */
    size_t size;
    unsigned blocks; /* 0 for a copy */
    struct launch launch;
};

struct CUstream_st {
    struct operation *queued;
    size_t count;
    CUcontext context;
    CUstream next; /* of its context */
};

struct CUctx_st {
    unsigned users, handles, regions;
    struct CUstream_st null_stream; /* the first of its streams */
};

struct CUmod_st {
    CUcontext context;
};

struct CUevent_st {
    CUstream stream;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local CUcontext stack[1 + MAX_NESTING];
static _Thread_local size_t depth;
static struct {
    struct CUctx_st primary;
    struct region regions[1024];
    size_t region_count;
    int shared_limit, shared_allowed;
    char failing[64];
    long calls_left;
    bool failed, wrong;
} driver;

static CUcontext current(void)
{
    return stack[depth];
}

static void note(const char *what, uint64_t bytes)
{
    const char *path = getenv("FAKE_CUDA_LOG");
    FILE *log = path ? fopen(path, "ae") : NULL;

    if (log) {
        fprintf(log, "%s %llu\n", what, (unsigned long long)bytes);
        fclose(log);
    }
}

static void unlock(const int *held)
{
    pthread_mutex_unlock(&lock);
}

static bool injected(const char *function)
{
    bool named = strncmp(function, driver.failing, strlen(driver.failing)) == 0;

    if ((named || strcmp(driver.failing, "any") == 0) && --driver.calls_left == 0)
        driver.failed = true;
    return driver.failed;
}

static struct region *find(unsigned kinds, CUdeviceptr start, size_t size)
{
    for (struct region *r = driver.regions; r < driver.regions + driver.region_count; r++)
        if (r->kind & kinds && start >= r->start && start + size <= r->start + r->size)
            return r;
    return NULL;
}

static CUresult add_region(enum kind kind, const void *start, size_t size)
{
    REQUIRE(start && size && !find(~0U, (uintptr_t)start, 1));
    REQUIRE(driver.region_count < ARRAY_SIZE(driver.regions));
    driver.regions[driver.region_count++] =
        (struct region){kind, current(), (uintptr_t)start, size};
    current()->regions++;
    return CUDA_SUCCESS;
}

static CUresult remove_region(enum kind kind, CUdeviceptr start)
{
    IN_CONTEXT();
    struct region *region = find(kind, start, 1);

    REQUIRE(region && region->start == start && region->context == current());
    current()->regions--;
    *region = driver.regions[--driver.region_count];
    if (kind != REGISTERED)
        free((void *)start);
    return CUDA_SUCCESS;
}

static void *allocate(size_t size)
{
    void *memory = NULL;

    REQUIRE(posix_memalign(&memory, 256, size) == 0);
    return memory;
}

static void *new_handle(size_t size)
{
    current()->handles++;
    return memset(allocate(size), 0, size);
}

static CUresult free_handle(void *handle)
{
    IN_CONTEXT();
    REQUIRE(current()->handles-- > 0);
    free(handle);
    return CUDA_SUCCESS;
}

static void run_kernel(struct launch launch, unsigned blocks)
{
    const struct task *tasks = (const struct task *)launch.tasks;
    size_t sums = (size_t)__builtin_popcount(launch.columns);
    uint64_t bytes = 0;

    REQUIRE(find(ON_DEVICE, launch.crcs, (PAIR_ID + 1) * sizeof(struct warp_crc)));
    REQUIRE(find(ON_DEVICE | ALLOCATED, launch.tasks, launch.count * sizeof(*tasks)));
    REQUIRE(find(ON_DEVICE | ALLOCATED, launch.results, sums * launch.count * sizeof(uint64_t)));
    for (uint32_t t = 0; t < launch.count; bytes += tasks[t++].size)
        REQUIRE(!tasks[t].size || find(ON_DEVICE | ALLOCATED, tasks[t].address, tasks[t].size));
    note("kernel", bytes);
    fake_grid_run(launch, blocks);
    *(uint64_t *)launch.results ^= driver.wrong;
}

static void drain(CUstream stream)
{
    for (size_t i = 0; i < stream->count; i++) {
        const struct operation *operation = &stream->queued[i];

        if (operation->blocks)
            run_kernel(operation->launch, operation->blocks);
        else if (!operation->from)
            memset((void *)operation->to, 0, operation->size);
        else
            memcpy((void *)operation->to, (const void *)operation->from, operation->size);
    }
    stream->count = 0;
}

static CUstream resolve(CUstream stream)
{
    REQUIRE(!stream || stream->context == current());
    return stream ? stream : &current()->null_stream;
}

static CUresult enqueue(CUstream given, struct operation operation)
{
    CUstream stream = resolve(given);
    struct operation *queued = reallocarray(stream->queued, stream->count + 1, sizeof(operation));

    REQUIRE(queued);
    stream->queued = queued;
    stream->queued[stream->count++] = operation;
    return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags)
{
    LOCKED();
    const char *failure = getenv("FAKE_CUDA_FAIL"), *shared = getenv("FAKE_CUDA_SHARED");
    const char *colon = failure ? strchr(failure, ':') : NULL;

    snprintf(driver.failing, sizeof(driver.failing), "%.*s", colon ? (int)(colon - failure) : 0,
             colon ? failure : "");
    driver.calls_left = colon ? strtol(colon + 1, NULL, 10) : 0;
    note("cuInit", 0);
    driver.failed = false;
    driver.wrong = getenv("FAKE_CUDA_WRONG");
    driver.shared_limit = shared ? (int)strtol(shared, NULL, 10) : 227 * 1024;
    return injected(__func__) ? CUDA_ERROR_UNKNOWN : CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char **text)
{
    *text = error == CUDA_ERROR_UNKNOWN ? "injected failure" : "invalid argument or context";
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    FALLIBLE(LOCKED);
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    FALLIBLE(LOCKED);
    bool shared = attribute == CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN;

    REQUIRE(shared || attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    *value = shared ? driver.shared_limit : 3;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    FALLIBLE(LOCKED);
    driver.primary.users++;
    *context = &driver.primary;
    return CUDA_SUCCESS;
}

static void release(CUcontext context)
{
    REQUIRE(context->users-- > 0);
    if (context->users)
        return;
    REQUIRE(!context->handles && !context->regions);
    free(context->null_stream.queued);
    *context = (struct CUctx_st){0};
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device)
{
    LOCKED();
    release(&driver.primary);
    return CUDA_SUCCESS;
}

/* These two work after a fault, as the real ones do. */
static _Thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    CUstreamCaptureMode before = capture_mode;

    capture_mode = *mode;
    *mode = before;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context)
{
    REQUIRE(context && depth < MAX_NESTING);
    REQUIRE(depth > 0 || capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL); /* it was put back */
    stack[++depth] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context)
{
    REQUIRE(depth > 0);
    *context = stack[depth--];
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
    *context = current();
    return CUDA_SUCCESS;
}

/* Every driver has this version, whichever one cuda.h declares. */
#if CUDA_VERSION >= 13000
CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device);
#endif

CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device)
{
    *context = allocate(sizeof(**context));
    **context = (struct CUctx_st){.users = 1};
    return cuCtxPushCurrent(*context);
}

CUresult cuCtxDestroy(CUcontext context)
{
    LOCKED();
    depth -= context == current();
    release(context);
    free(context);
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    FALLIBLE(IN_CONTEXT);
    *device = 0;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
    FALLIBLE(IN_CONTEXT);
    for (CUstream stream = &current()->null_stream; stream; stream = stream->next)
        drain(stream);
    return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    FALLIBLE(IN_CONTEXT);
    REQUIRE((uintptr_t)image % 8 == 0 && *(const uint32_t *)image == FATBIN_MAGIC);
    *module = new_handle(sizeof(**module));
    (*module)->context = current();
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module)
{
    return free_handle(module);
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    FALLIBLE(IN_CONTEXT);
    REQUIRE(module && strcmp(name, "sum_tasks") == 0);
    *function = (CUfunction)module;
    driver.shared_allowed = DEFAULT_SHARED_BYTES;
    return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value)
{
    FALLIBLE(IN_CONTEXT);
    REQUIRE(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
    REQUIRE(value <= MAX(driver.shared_limit, DEFAULT_SHARED_BYTES));
    driver.shared_allowed = value;
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
    FALLIBLE(IN_CONTEXT);
    *stream = new_handle(sizeof(**stream));
    (*stream)->context = current();
    (*stream)->next = current()->null_stream.next;
    current()->null_stream.next = *stream;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context)
{
    FALLIBLE(LOCKED);
    *context = stream ? stream->context : current();
    return *context ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuStreamSynchronize(CUstream stream)
{
    FALLIBLE(IN_CONTEXT);
    drain(resolve(stream));
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream)
{
    pthread_mutex_lock(&lock);
    for (CUstream before = &stream->context->null_stream; before; before = before->next)
        if (before->next == stream)
            before->next = stream->next;
    pthread_mutex_unlock(&lock);
    free(stream->queued);
    return free_handle(stream);
}

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
    FALLIBLE(IN_CONTEXT);
    REQUIRE(flags & CU_EVENT_BLOCKING_SYNC);
    *event = new_handle(sizeof(**event));
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
    FALLIBLE(IN_CONTEXT);
    event->stream = stream;
    return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event)
{
    FALLIBLE(IN_CONTEXT);
    REQUIRE(event->stream);
    drain(event->stream);
    event->stream = NULL;
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event)
{
    return free_handle(event);
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size)
{
    FALLIBLE(IN_CONTEXT);
    void *memory = allocate(size);

    *address = (uintptr_t)memory;
    return add_region(ON_DEVICE, memory, size);
}

CUresult cuMemFree(CUdeviceptr address)
{
    return remove_region(ON_DEVICE, address);
}

CUresult cuMemHostAlloc(void **memory, size_t size, unsigned flags)
{
    FALLIBLE(IN_CONTEXT);
    *memory = allocate(size);
    return add_region(ALLOCATED, *memory, size);
}

CUresult cuMemFreeHost(void *memory)
{
    return remove_region(ALLOCATED, (uintptr_t)memory);
}

CUresult cuMemHostRegister(void *memory, size_t size, unsigned flags)
{
    FALLIBLE(IN_CONTEXT);
    REQUIRE(capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED); /* as if another thread captured */
    return add_region(REGISTERED, memory, size);
}

CUresult cuMemHostUnregister(void *memory)
{
    return remove_region(REGISTERED, (uintptr_t)memory);
}

CUresult cuPointerGetAttribute(void *data, CUpointer_attribute attribute, CUdeviceptr pointer)
{
    FALLIBLE(IN_CONTEXT);
    REQUIRE(attribute == CU_POINTER_ATTRIBUTE_DEVICE_POINTER);
    *(CUdeviceptr *)data = pointer;
    return find(~0U, pointer, 1) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t size, CUstream stream)
{
    FALLIBLE(IN_CONTEXT);
    REQUIRE(value == 0 && find(~0U, to, size));
    return enqueue(stream, (struct operation){to, 0, size});
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream)
{
    FALLIBLE(IN_CONTEXT);
    REQUIRE(find(~0U, to, size) && find(~0U, from, size));
    return enqueue(stream, (struct operation){to, from, size});
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **arguments, void **extra)
{
    FALLIBLE(IN_CONTEXT);
    struct launch launch = *(const struct launch *)arguments[0];

    REQUIRE(function && grid_x > 0 && grid_y == 1 && grid_z == 1);
    REQUIRE(((CUmodule)function)->context == current());
    REQUIRE(block_x == BLOCK_THREADS && block_y == 1 && block_z == 1);
    REQUIRE(launch.shared_bytes <= shared_bytes && (int)shared_bytes <= driver.shared_allowed);
    REQUIRE(launch.set && !(launch.set & ~SUMS_CRC) && launch.parts > 0);
    return enqueue(stream, (struct operation){.blocks = grid_x, .launch = launch});
}
