/* Inside db/: sums as a blob. One byte for the set, then all the values of each sum, big-endian. */
#pragma once

#include "crc/checksum.h"
#include "db/query.h"

#define PACKED_SIZE(count) (1 + sizeof(struct sums) * (count))

/* The value points into `blob`, which has room for PACKED_SIZE(count). */
struct value sums_pack(uint8_t *blob, const struct known_sums *items, size_t count);

/* False if the blob has the wrong size. */
bool sums_unpack(const struct value *blob, struct known_sums *items, size_t count);

/* The same for one file's digests, whose set is shifted down so that SHA-256 is 1. */
#define PACKED_DIGESTS_SIZE (1 + CHECKSUMS_BYTES)
struct value digests_pack(uint8_t *blob, const struct checksums *digests);
bool digests_unpack(const struct value *blob, struct checksums *digests);
