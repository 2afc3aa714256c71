/* 256-bit folding: AMD Zen 3, and Intel's desktop cores from Alder Lake. */
#include "crc/kernel.h"

#ifdef __x86_64__
#include "crc/x86.h"

#define TARGET __attribute__((target("pclmul,vpclmulqdq,avx2")))

typedef uint64_t vector __attribute__((vector_size(32)));

static inline TARGET vector multiply_halves(vector a, vector b)
{
    return (vector)(_mm256_clmulepi64_epi128((__m256i)a, (__m256i)b, 0x00) ^
                    _mm256_clmulepi64_epi128((__m256i)a, (__m256i)b, 0x11));
}

#define STRIPE_VECTORS 128
#define DROPPED 36
#define HOLDS_DROPPED false

static const size_t thin_offsets[] = {37, 44, 46, 68, 72, 79, 82, 85};

#include "crc/fold.h"
#include "crc/thin.h"

static bool usable(void)
{
    return __builtin_cpu_supports("vpclmulqdq") && __builtin_cpu_supports("avx2");
}

const struct kernel kernel_vpclmul = {"vpclmul", usable, thin_update, fold_update_pair, fold_shift};
#endif
