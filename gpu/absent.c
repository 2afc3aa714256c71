/* The lane of a build without nvcc. */
#include "gpu/gpu.h"

#include <errno.h>

#include "crc/lane.h"

static int refuse(struct lane **out, struct error *error)
{
    *out = NULL;
    return fail(error, -ENODEV, "this build has no CUDA kernels (make found no nvcc)");
}

const struct lane_driver *gpu_driver(void)
{
    static const struct lane_driver driver = {.open = refuse};

    return &driver;
}

const char *gpu_build_description(void)
{
    return "none (built without CUDA)";
}
