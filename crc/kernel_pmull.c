/* 128-bit folding on 64-bit Arm, with the cryptographic and CRC extensions. */
#include "crc/kernel.h"

#ifdef __AARCH64EL__
#include <sys/auxv.h>

/* Assembly, since older compilers declare these intrinsics only under a global -march. */
#ifdef __clang__
#define TARGET __attribute__((target("aes,crc")))
#else
#define TARGET __attribute__((target("+crypto+crc")))
#endif
#define CRC32C_WORD crc32c_word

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

static inline TARGET uint64_t crc32c_word(uint64_t state, uint64_t word)
{
    __asm__("crc32cx %w0, %w0, %x1" : "+r"(state) : "r"(word));
    return state;
}

#include "crc/fold.h"

static bool usable(void)
{
    unsigned long needed = HWCAP_PMULL | HWCAP_CRC32;

    return (getauxval(AT_HWCAP) & needed) == needed;
}

const struct kernel kernel_pmull = {"pmull", usable, fold_update, fold_update_pair, fold_shift};
#endif
