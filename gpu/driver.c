#include "gpu/driver.h"

#include <dlfcn.h>

#define TEXT_OF(symbol) #symbol

/* The library is never unloaded: it has threads of its own. */
int driver_load(struct driver *driver, struct error *error)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    const char *missing = NULL;

    if (!library)
        return fail(error, -ENODEV, "there is no NVIDIA driver (%s)", dlerror());
#define LOAD(function)                                    \
    driver->function = dlsym(library, TEXT_OF(function)); \
    missing = driver->function ? missing : #function;
    FOR_EACH_FUNCTION(LOAD)
    return missing ? fail(error, -ENOSYS, "the NVIDIA driver is too old: it has no %s", missing)
                   : 0;
}

void driver_explain(const struct driver *driver, const char *call, CUresult result,
                    struct error *error)
{
    const char *text = NULL;

    driver->cuGetErrorString(result, &text);
    fail(error, 0, "%s: %s (CUDA error %d)", call, text ? text : "unknown", (int)result);
}
