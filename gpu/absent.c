/* The lane of a build without nvcc. */
#include "gpu/gpu.h"

#include <errno.h>

#include "crc/lane.h"
#include "gpu/guest.h"

static int explain(struct error *error)
{
    return fail(error, -ENODEV, "this build has no CUDA kernels (make found no nvcc)");
}

static int refuse(struct lane **out, struct error *error)
{
    *out = NULL;
    return explain(error);
}

int guest_open(struct guest **out, struct error *error)
{
    *out = NULL;
    return explain(error);
}

void guest_close(struct guest *guest)
{
    (void)guest;
}

int guest_run(struct guest *guest, const struct guest_batch *batch, void *stream,
              struct error *error)
{
    (void)guest, (void)batch, (void)stream;
    return explain(error);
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
