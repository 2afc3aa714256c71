/* Stands for gpu.c in a build without nvcc. */
#include "tests/bench/bench.h"

void bench_gpu(void)
{
    not_measured(GPU_ROWS, "this build has no CUDA kernels");
}
