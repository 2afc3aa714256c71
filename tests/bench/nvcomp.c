#include "tests/bench/nvcomp.h"

#include <dlfcn.h>
#include <stdio.h>

#include "tests/bench/bench.h"

#if __has_include(<nvcomp/crc32.h>)
#include <nvcomp/crc32.h>

#define LOAD(function) peer_function("libnvcomp.so", #function, "libnvcomp-dev")

static __typeof__(nvcompBatchedCRC32SearchConf) *search;
static __typeof__(nvcompBatchedCRC32Async) *launch;
static int (*synchronize)(void);
static nvcompBatchedCRC32Opts_t options;

bool nvcomp_load(void)
{
    search = LOAD(nvcompBatchedCRC32SearchConf);
    launch = LOAD(nvcompBatchedCRC32Async);
    synchronize = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuCtxSynchronize");
    return search && launch && synchronize;
}

bool nvcomp_tune(const struct nvcomp_batch *batch)
{
    options.spec = nvcompCRC32;
    return search((const void *const *)batch->pointers, (const size_t *)batch->sizes, batch->count,
                  (uint32_t *)batch->results, options.spec, &options.kernel_conf,
                  NULL) == nvcompSuccess;
}

void nvcomp_run(const struct nvcomp_batch *batch, unsigned repeats)
{
    bool failed = false;

    while (repeats--)
        failed |= launch((const void *const *)batch->pointers, (const size_t *)batch->sizes,
                         batch->count, (uint32_t *)batch->results, options, nvcompCRC32OnlySegment,
                         NULL, NULL) != nvcompSuccess;
    if (failed || synchronize() != 0) {
        log_error("nvCOMP failed");
        exit(1);
    }
}

#else

bool nvcomp_load(void)
{
    puts(
        "absent: nvCOMP; micromamba create -p DIR -c conda-forge libnvcomp-dev, and PEERS=DIR/lib");
    return false;
}

bool nvcomp_tune(const struct nvcomp_batch *batch)
{
    (void)batch;
    return false;
}

void nvcomp_run(const struct nvcomp_batch *batch, unsigned repeats)
{
    (void)batch, (void)repeats;
}

#endif
