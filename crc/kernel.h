/* The CPU's kernels. Each gives the same answers; they differ in the instructions they need. */
#pragma once

#include "crc/algorithm.h"

struct kernel {
    const char *name;
    bool (*usable)(void);

    /* Advances a state over `data`. */
    uint64_t (*update)(const struct crc *crc, uint64_t state, const uint8_t *data, size_t size);

    /* Advances the states of CRC-32 and CRC-32C, by sum_id. */
    void (*update_pair)(uint64_t *states, const uint8_t *data, size_t size);

    /* Multiplies a state by x^(8 * count). */
    uint64_t (*shift)(const struct crc *crc, uint64_t state, uint64_t count);
};

extern const struct kernel kernel_avx512_amd, kernel_avx512, kernel_vpclmul, kernel_pclmul,
    kernel_pmull, kernel_armcrc;

/* This architecture's kernels, the fastest first, and then NULL. The last runs anywhere. */
extern const struct kernel *const kernels[];

/* The first usable one. Chosen before main(). */
extern const struct kernel *best_kernel;

/* The CRCs in `set`, from one pass over memory. */
struct sums kernel_compute(const struct kernel *kernel, sum_set set, const void *data, size_t size);
