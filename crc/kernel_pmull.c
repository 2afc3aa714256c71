/* 128-bit folding on 64-bit Arm, with the cryptographic extension. */
#include "crc/kernel.h"

#ifdef __AARCH64EL__
#include <sys/auxv.h>

/* Assembly, since older compilers declare these intrinsics only under a global -march. */
#ifdef __clang__
#define TARGET __attribute__((target("aes")))
#else
#define TARGET __attribute__((target("+crypto")))
#endif

typedef uint64_t block __attribute__((vector_size(16)));
typedef block vector;

static inline TARGET block multiply_low(block a, block b)
{
    block product;

    __asm__("pmull %0.1q, %1.1d, %2.1d" : "=w"(product) : "w"(a), "w"(b));
    return product;
}

static inline TARGET block multiply_high(block a, block b)
{
    block product;

    __asm__("pmull2 %0.1q, %1.2d, %2.2d" : "=w"(product) : "w"(a), "w"(b));
    return product;
}

static inline TARGET vector multiply_halves(vector a, vector b)
{
    return multiply_low(a, b) ^ multiply_high(a, b);
}

#include "crc/fold.h"

static bool usable(void)
{
    return getauxval(AT_HWCAP) & HWCAP_PMULL;
}

const struct kernel kernel_pmull = {"pmull", usable, fold_update, fold_update_pair, fold_shift};
#endif
