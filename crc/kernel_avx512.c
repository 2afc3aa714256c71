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

#define STRIPE_VECTORS 64
#define DROPPED 20
#define HOLDS_DROPPED true

static const size_t thin_offsets[] = {1, 3, 7, 9, 12, 13, 28, 37, 39, 44};

#include "crc/fold.h"
#include "crc/thin.h"

static bool usable(void)
{
    return __builtin_cpu_supports("vpclmulqdq") && __builtin_cpu_supports("avx512f") &&
           __builtin_cpu_supports("avx512vl");
}

/* Intel's cores have two ports for these vectors, and folding alone keeps both nearly busy. */
static bool has_idle_ports(void)
{
    return usable() && __builtin_cpu_is("amd");
}

const struct kernel kernel_avx512 = {"avx512", usable, fold_update, fold_update_pair, fold_shift};
const struct kernel kernel_avx512_amd = {"avx512-amd", has_idle_ports, thin_update,
                                         fold_update_pair, fold_shift};
#endif
