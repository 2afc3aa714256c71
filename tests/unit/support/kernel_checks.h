/* Checks of one CPU kernel. They need only libc, so that they can be built for another machine. */
#pragma once

#include "crc/kernel.h"

/* Prints each disagreement with a bit-by-bit CRC, and returns their number. */
unsigned check_kernel(const struct kernel *kernel);

#ifdef __x86_64__
/* The template at the width of AVX-512, multiplying block by block with PCLMUL. */
extern const struct kernel kernel_emulated_512;
#endif
