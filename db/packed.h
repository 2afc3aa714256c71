/* Inside db/: sums as a blob. One byte for the set, then all the values of each sum, big-endian. */
#pragma once

#include "crc/known.h"
#include "db/query.h"

#define PACKED_SIZE(count) (1 + sizeof(struct sums) * (count))

/* The value points into `blob`, which has room for PACKED_SIZE(count). */
struct value sums_pack(uint8_t *blob, const struct known_sums *items, size_t count);

/* False if the blob has the wrong size. */
bool sums_unpack(const struct value *blob, struct known_sums *items, size_t count);
