/* 128-bit folding: Intel from Westmere, AMD from Bulldozer. */
#include "crc/kernel.h"

#ifdef __x86_64__
#include "crc/x86.h"

#define TARGET __attribute__((target("pclmul,sse4.2")))
#define CRC32C_WORD _mm_crc32_u64

typedef block vector;

static inline TARGET vector multiply_halves(vector a, vector b)
{
    return multiply_low(a, b) ^ multiply_high(a, b);
}

#include "crc/fold.h"

static bool usable(void)
{
    return __builtin_cpu_supports("pclmul") && __builtin_cpu_supports("sse4.2");
}

const struct kernel kernel_pclmul = {"pclmul", usable, fold_update, fold_update_pair, fold_shift};
#endif
