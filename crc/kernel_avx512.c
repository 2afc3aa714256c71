/* 512-bit folding: Intel's servers from Ice Lake, AMD from Zen 4. */
#include "crc/kernel.h"

#ifdef __x86_64__
#include "crc/x86.h"

#define TARGET __attribute__((target("pclmul,vpclmulqdq,avx512f,avx512vl")))

typedef uint64_t vector __attribute__((vector_size(64)));

static inline TARGET vector multiply_halves(vector a, vector b)
{
    return (vector)_mm512_clmulepi64_epi128((__m512i)a, (__m512i)b, 0x00) ^
           (vector)_mm512_clmulepi64_epi128((__m512i)a, (__m512i)b, 0x11);
}

#include "crc/fold.h"

static bool usable(void)
{
    return __builtin_cpu_supports("vpclmulqdq") && __builtin_cpu_supports("avx512f") &&
           __builtin_cpu_supports("avx512vl");
}

const struct kernel kernel_avx512 = {"avx512", usable, fold_update, fold_update_pair, fold_shift};
#endif
