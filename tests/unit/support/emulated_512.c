#include "tests/unit/support/kernel_checks.h"

#ifdef __x86_64__
#include "crc/x86.h"

#define TARGET __attribute__((target("pclmul")))

typedef uint64_t vector __attribute__((vector_size(64)));

static inline __attribute__((always_inline)) TARGET vector multiply_halves(vector a, vector b)
{
    vector sums = {0};

    for (int i = 0; i < 8; i += 2) {
        block x = {a[i], a[i + 1]}, y = {b[i], b[i + 1]};
        block sum = multiply_low(x, y) ^ multiply_high(x, y);

        sums[i] = sum[0];
        sums[i + 1] = sum[1];
    }
    return sums;
}

#include "crc/fold.h"

static bool usable(void)
{
    return __builtin_cpu_supports("pclmul");
}

const struct kernel kernel_emulated_512 = {"emulated-512", usable, fold_update, fold_update_pair,
                                           fold_shift};
#endif
