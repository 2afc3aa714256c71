/* What libcrcfs must give, from code that owes nothing to it: zlib, libxxhash, and bitwise CRCs. */
#pragma once

#include "lib/crcfs.h"
#include "tests/unit/support/expect.h"

#define ALL_CRCS (CRCFS_CRC32 | CRCFS_CRC32C | CRCFS_CRC64NVME)
#define ALL_SUMS (ALL_CRCS | CRCFS_XXH3)

uint64_t oracle(unsigned sum, const void *data, size_t size);

/* Fails the test unless `values` starts with those of the data. Returns what follows them. */
const uint64_t *assert_values(const uint64_t *values, unsigned sums, const void *data, size_t size);

/* These fail the test if the library does. */
struct crcfs_engine *open_engine(unsigned kind, unsigned threads, uint64_t flags);
uint64_t counted(struct crcfs_engine *engine, unsigned counter);

/* A descriptor of a new file in memory, at its start. */
int file_of(const void *data, size_t size);

/* That a call failed with this errno, and that crcfs_error() has these words. */
#define assert_refused(call, code, words)              \
    do {                                               \
        assert_int_equal(call, -(code));               \
        assert_non_null(strstr(crcfs_error(), words)); \
    } while (0)
