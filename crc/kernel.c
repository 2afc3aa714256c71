#include "crc/kernel.h"

#define TILE_SIZE (16 * KIB)

static bool always(void)
{
    return true;
}

static const struct kernel kernel_portable = {
    .name = "portable",
    .usable = always,
    .update = crc_update_by_table,
    .update_pair = crc_update_pair_by_table,
    .shift = crc_shift_by_bits,
};

const struct kernel *const kernels[] = {
#if defined(__x86_64__)
    &kernel_avx512_amd, /* 64 bytes a fold */
    &kernel_avx512,     /* 64 */
    &kernel_vpclmul,    /* 32 */
    &kernel_pclmul,     /* 16 */
#elif defined(__AARCH64EL__)
    &kernel_pmull,  /* 16 bytes a fold */
    &kernel_armcrc, /* 8 an instruction */
#endif
    &kernel_portable,   NULL,
};

const struct kernel *best_kernel;

BEFORE_ANY_SUM static void choose_kernel(void)
{
#ifdef __x86_64__
    __builtin_cpu_init();
#endif
    for (size_t i = 0; !best_kernel; i++)
        if (kernels[i]->usable())
            best_kernel = kernels[i];
}

/* Sums that have no loop in common take turns on a tile, which stays in the first-level cache. */
static struct sums compute_in_turn(const struct kernel *kernel, sum_set set, const uint8_t *data,
                                   size_t size)
{
    bool paired = (set & SUMS_PAIR) == SUMS_PAIR;
    sum_set singles = paired ? set & ~SUMS_PAIR : set;
    size_t tile = powerof2(set) ? size : TILE_SIZE; /* a lone sum has nobody to take turns with */
    struct sums states = {0};

    for_each_sum(id, set & SUMS_CRC)
        states.value[id] = crcs[id].ones;
    for (size_t done = 0; done < size; done += tile) {
        size_t length = MIN(size - done, tile);

        if (paired)
            kernel->update_pair(states.value, data + done, length);
        for_each_sum(id, singles & SUMS_CRC)
            states.value[id] = kernel->update(&crcs[id], states.value[id], data + done, length);
    }
    for_each_sum(id, set & SUMS_CRC)
        states.value[id] ^= crcs[id].ones;
    return states;
}

/* The two sets that nearly every call asks for go straight to their loops. */
struct sums kernel_compute(const struct kernel *kernel, sum_set set, const void *data, size_t size)
{
    set &= SUMS_CRC;
    if (set == SUM_BIT(SUM_CRC32)) {
        uint64_t state = kernel->update(&crcs[SUM_CRC32], UINT32_MAX, data, size);

        return (struct sums){{state ^ UINT32_MAX}};
    }
    if (set == SUMS_PAIR) {
        uint64_t states[] = {UINT32_MAX, UINT32_MAX};

        kernel->update_pair(states, data, size);
        return (struct sums){{states[SUM_CRC32] ^ UINT32_MAX, states[SUM_CRC32C] ^ UINT32_MAX}};
    }
    return compute_in_turn(kernel, set, data, size);
}
