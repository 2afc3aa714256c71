#include "crc/sum.h"

#include <endian.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "crc/kernel.h"
#include "crc/xxh3.h"

const char *sum_name(enum sum_id id)
{
    return algorithms[id].name;
}

unsigned sum_bytes(enum sum_id id)
{
    return algorithms[id].bytes;
}

bool sum_find(const char *name, size_t length, enum sum_id *id)
{
    for_each_sum(each, SUMS_ALL) {
        if (strlen(sum_name(each)) == length && memcmp(sum_name(each), name, length) == 0) {
            *id = each;
            return true;
        }
    }
    return false;
}

struct short_text sum_hex(enum sum_id id, uint64_t value)
{
    struct short_text out;

    snprintf(out.text, sizeof(out.text), "%0*" PRIx64, sum_bytes(id) == 4 ? 8 : 16, value);
    return out;
}

struct short_text sum_base64(enum sum_id id, uint64_t value)
{
    uint64_t bytes = htobe64(value << (64 - 8 * sum_bytes(id)));
    AUTO_FREE char *text = base64_encode(&bytes, sum_bytes(id));
    struct short_text out;

    snprintf(out.text, sizeof(out.text), "%s", text);
    return out;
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

/* The inversion that ends A cancels the one that starts B. */
uint64_t crc_combine(enum sum_id id, uint64_t crc_a, uint64_t crc_b, uint64_t size_b)
{
    return crc_shift(id, crc_a, size_b) ^ crc_b;
}

uint64_t crc_extend_zeros(enum sum_id id, uint64_t crc_a, uint64_t count)
{
    return crc_shift(id, crc_a ^ crcs[id].ones, count) ^ crcs[id].ones;
}
