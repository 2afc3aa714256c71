#include "crc/kernel.h"

#define SUMS_PAIR (SUM_BIT(SUM_CRC32) | SUM_BIT(SUM_CRC32C))

/* Sums that have no loop in common take turns on a tile, which stays in the first-level cache. */
#define TILE_SIZE (16 * KIB)

static bool always(void)
{
    return true;
}

static const struct kernel kernel_portable = {
    .name = "portable",
    .usable = always,
    .update = crc_update_by_table,
    .shift = crc_shift_by_bits,
};

const struct kernel *const kernels[] = {
#if defined(__x86_64__)
    &kernel_avx512,   &kernel_vpclmul,
    &kernel_pclmul,
#elif defined(__AARCH64EL__)
    &kernel_pmull,
#endif
    &kernel_portable, NULL,
};

const struct kernel *best_kernel;

__attribute__((constructor)) static void choose_kernel(void)
{
#ifdef __x86_64__
    __builtin_cpu_init();
#endif
    for (size_t i = 0; !best_kernel; i++)
        if (kernels[i]->usable())
            best_kernel = kernels[i];
}

struct sums kernel_compute(const struct kernel *kernel, sum_set set, const void *data, size_t size)
{
    bool paired = kernel->update_pair && (set & SUMS_PAIR) == SUMS_PAIR;
    sum_set singles = set & SUMS_CRC & ~(paired ? SUMS_PAIR : 0);
    bool one_loop = paired ? !singles : !(singles & (singles - 1));
    uint64_t states[CRC_COUNT];
    struct sums sums = {0};

    for_each_sum(id, SUMS_CRC)
        states[id] = crcs[id].ones;
    for (size_t done = 0, length; done < size; done += length) {
        const uint8_t *tile = (const uint8_t *)data + done;

        length = one_loop ? size : MIN(size - done, TILE_SIZE);
        if (paired)
            kernel->update_pair(states, tile, length);
        for_each_sum(id, singles & SUMS_CRC)
            states[id] = kernel->update(&crcs[id], states[id], tile, length);
    }
    for_each_sum(id, SUMS_CRC)
        sums.value[id] = states[id] ^ crcs[id].ones;
    return sums;
}
