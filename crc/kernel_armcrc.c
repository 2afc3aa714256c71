/* The CRC instructions, for 64-bit Arm that has no PMULL, as in many a small NAS. */
#include "crc/kernel.h"

#ifdef __AARCH64EL__
#include <string.h>
#include <sys/auxv.h>

#ifdef __clang__
#define TARGET __attribute__((target("crc")))
#else
#define TARGET __attribute__((target("+crc")))
#endif

/* Assembly, since older compilers declare these intrinsics only under a global -march. */
static inline TARGET uint64_t step(enum sum_id id, uint64_t state, const uint8_t *data)
{
    uint64_t word;

    memcpy(&word, data, sizeof(word));
    if (id == SUM_CRC32)
        __asm__("crc32x %w0, %w0, %x1" : "+r"(state) : "r"(word));
    else
        __asm__("crc32cx %w0, %w0, %x1" : "+r"(state) : "r"(word));
    return state;
}

static TARGET uint64_t update(const struct crc *crc, uint64_t state, const uint8_t *data,
                              size_t size)
{
    for (; crc == &crcs[SUM_CRC32] && size >= 8; data += 8, size -= 8)
        state = step(SUM_CRC32, state, data);
    for (; crc == &crcs[SUM_CRC32C] && size >= 8; data += 8, size -= 8)
        state = step(SUM_CRC32C, state, data);
    return crc_update_by_table(crc, state, data, size);
}

/* Each instruction waits for the last of its kind, so the two kinds fill each other's gaps. */
static TARGET void update_pair(uint64_t *states, const uint8_t *data, size_t size)
{
    uint64_t crc32 = states[SUM_CRC32], crc32c = states[SUM_CRC32C];

    for (; size >= 8; data += 8, size -= 8) {
        crc32 = step(SUM_CRC32, crc32, data);
        crc32c = step(SUM_CRC32C, crc32c, data);
    }
    states[SUM_CRC32] = crc32;
    states[SUM_CRC32C] = crc32c;
    crc_update_pair_by_table(states, data, size);
}

static bool usable(void)
{
    return getauxval(AT_HWCAP) & HWCAP_CRC32;
}

const struct kernel kernel_armcrc = {"armcrc", usable, update, update_pair, crc_shift_by_bits};
#endif
