/* What the x86-64 kernels share: the folding template's operations on one block. */
#pragma once

#include <immintrin.h>
#include <stdint.h>

typedef uint64_t block __attribute__((vector_size(16)));

#define multiply_low(a, b) ((block)_mm_clmulepi64_si128((__m128i)(a), (__m128i)(b), 0x00))
#define multiply_high(a, b) ((block)_mm_clmulepi64_si128((__m128i)(a), (__m128i)(b), 0x11))
