#include "crc/sum.h"

#include "crc/kernel.h"
#include "crc/xxh3.h"

unsigned sum_bytes(enum sum_id id)
{
    return algorithms[id].bytes;
}

struct sums sums_compute(sum_set set, const void *data, size_t size)
{
    struct sums sums = kernel_compute(best_kernel, set, data, size);

    if (set & SUM_BIT(SUM_XXH3))
        sums.value[SUM_XXH3] = xxh3_compute(data, size);
    return sums;
}

const char *crc_kernel_name(void)
{
    return best_kernel->name;
}

uint64_t crc_shift(enum sum_id id, uint64_t difference, uint64_t count)
{
    return best_kernel->shift(&crcs[id], difference, count);
}

uint64_t crc_update(enum sum_id id, uint64_t crc_a, const void *data, size_t size)
{
    return best_kernel->update(&crcs[id], crc_a ^ crcs[id].ones, data, size) ^ crcs[id].ones;
}

/* The inversion that ends A cancels the one that starts B. */
uint64_t crc_combine(enum sum_id id, uint64_t crc_a, uint64_t crc_b, uint64_t size_b)
{
    return crc_shift(id, crc_a, size_b) ^ crc_b;
}

uint64_t crc_extend_zeros(enum sum_id id, uint64_t crc_a, uint64_t count)
{
    return crc_shift(id, crc_a ^ crcs[id].ones, count) ^ crcs[id].ones;
}
