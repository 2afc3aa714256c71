/* 128-bit folding: Intel from Westmere, AMD from Bulldozer. */
#include "crc/kernel.h"

#ifdef __x86_64__
#include "crc/x86.h"

#define TARGET __attribute__((target("pclmul")))

typedef block vector;

static inline TARGET vector multiply_halves(vector a, vector b)
{
    return multiply_low(a, b) ^ multiply_high(a, b);
}

#include "crc/fold.h"

static bool usable(void)
{
    return __builtin_cpu_supports("pclmul");
}

const struct kernel kernel_pclmul = {"pclmul", usable, fold_update, fold_update_pair, fold_shift};
#endif
