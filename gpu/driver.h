/* The CUDA driver's functions, which are looked up at run time. */
#pragma once

#include <cuda.h>

#include "common/log.h"

/* cuda.h renames some of these to the version that it declares, such as cuMemAlloc_v2. */
#define FOR_EACH_FUNCTION(X)             \
    X(cuInit)                            \
    X(cuGetErrorString)                  \
    X(cuDeviceGet)                       \
    X(cuDeviceGetAttribute)              \
    X(cuDevicePrimaryCtxRetain)          \
    X(cuDevicePrimaryCtxRelease)         \
    X(cuCtxPushCurrent)                  \
    X(cuCtxPopCurrent)                   \
    X(cuThreadExchangeStreamCaptureMode) \
    X(cuCtxGetDevice)                    \
    X(cuCtxSynchronize)                  \
    X(cuModuleLoadData)                  \
    X(cuModuleUnload)                    \
    X(cuModuleGetFunction)               \
    X(cuFuncSetAttribute)                \
    X(cuStreamCreate)                    \
    X(cuStreamGetCtx)                    \
    X(cuStreamSynchronize)               \
    X(cuStreamDestroy)                   \
    X(cuEventCreate)                     \
    X(cuEventRecord)                     \
    X(cuEventSynchronize)                \
    X(cuEventDestroy)                    \
    X(cuMemAlloc)                        \
    X(cuMemFree)                         \
    X(cuMemHostAlloc)                    \
    X(cuMemFreeHost)                     \
    X(cuMemHostRegister)                 \
    X(cuMemHostUnregister)               \
    X(cuPointerGetAttribute)             \
    X(cuMemsetD8Async)                   \
    X(cuMemcpyAsync)                     \
    X(cuLaunchKernel)

#define DECLARE(function) __typeof__(function) *(function);

struct driver {
    FOR_EACH_FUNCTION(DECLARE)
};

/* -ENODEV if there is none. */
int driver_load(struct driver *driver, struct error *error);

/* Puts a call's failure into words. */
void driver_explain(const struct driver *driver, const char *call, CUresult result,
                    struct error *error);

static inline int driver_errno(CUresult result)
{
    return result == CUDA_ERROR_NO_DEVICE || result == CUDA_ERROR_STUB_LIBRARY ? -ENODEV : -EIO;
}

/* Calls the driver, and returns from the calling function if that fails. */
#define TRY(driver, function, ...)                             \
    do {                                                       \
        CUresult result_ = (driver)->function(__VA_ARGS__);    \
        if (result_ != CUDA_SUCCESS) {                         \
            driver_explain(driver, #function, result_, error); \
            return driver_errno(result_);                      \
        }                                                      \
    } while (0)
