/*
 * Checksums: the sums of sum.h and the digests, side by side, of one whole file.
 *
 * A CRC follows each change to a file, and is what every read is checked against. A digest cannot
 * be patched or put together from parts, and is for other people: archives keep their records in
 * it. Manifests, exports and attributes take either, and so go through this one table.
 */
#pragma once

#include "crc/known.h"

/* These go on from enum sum_id. Catalogs store the numbers: add to the end. */
enum {
    DIGEST_SHA256 = SUM_COUNT,
    DIGEST_SHA512,
    DIGEST_SHA1,
    DIGEST_MD5,
    DIGEST_SHA224, /* these two come only from manifests */
    DIGEST_SHA384,
    CHECKSUM_COUNT,
};

typedef unsigned checksum_id;
typedef unsigned checksum_set; /* of SUM_BIT() */

#define CHECKSUMS_ALL (SUM_BIT(CHECKSUM_COUNT) - 1)
#define DIGESTS_ALL (CHECKSUMS_ALL & ~SUMS_ALL)
#define DIGESTS_OF_VOLUMES (DIGESTS_ALL & (SUM_BIT(DIGEST_SHA224) - 1))

#define CHECKSUM_MAX_BYTES 64
#define CHECKSUMS_BYTES (4 + 4 + 8 + 8 + 32 + 64 + 20 + 16 + 28 + 48)

// NOLINTBEGIN(bugprone-macro-parentheses): `id` is declared
#define for_each_checksum(id, set)                      \
    for (checksum_id id = 0; id < CHECKSUM_COUNT; id++) \
        if ((set)&SUM_BIT(id))
// NOLINTEND(bugprone-macro-parentheses)

/* ---- The algorithms ---- */

const char *checksum_name(checksum_id id); /* as in sha256 */
const char *checksum_tag(checksum_id id);  /* as in SHA256, for the BSD form */
unsigned checksum_bytes(checksum_id id);

/* By the first `length` bytes of `name`, in any case and with any hyphens: SHA-256 is sha256. */
bool checksum_find(const char *name, size_t length, checksum_id *id);

/* Several, in the order that they were asked for, and each once. */
struct checksum_list {
    checksum_set set;
    size_t count;
    checksum_id ids[CHECKSUM_COUNT];
};

void checksum_list_add(struct checksum_list *list, checksum_id id);

/* Adds those of a text such as "md5,sha256" or "md5:sha256". False if one is not `allowed`. */
bool checksum_list_parse(struct checksum_list *list, const char *text, checksum_set allowed);

/* Returned by value, as a struct short_text is. */
struct checksum_text {
    char text[2 * CHECKSUM_MAX_BYTES + 1];
};

/* Their names, with `separator` between them. */
struct checksum_text checksum_names(checksum_set set, const char *separator);

/* ---- Values ---- */

/* All zeros knows none. */
struct checksums {
    checksum_set known;
    uint8_t bytes[CHECKSUMS_BYTES];
};

/* Each value is the bytes that its hex spells, so a CRC is big-endian. */
const uint8_t *checksum_value(const struct checksums *sums, checksum_id id);
void checksum_put(struct checksums *sums, checksum_id id, const void *value);

struct checksum_text checksum_hex(const struct checksums *sums, checksum_id id);
struct checksum_text checksum_base64(const struct checksums *sums, checksum_id id);

/* Puts the value that the first `length` bytes of `text` spell, in hex or in base64. */
bool checksum_parse(struct checksums *sums, checksum_id id, const char *text, size_t length);

/* Puts those of `from` that are in `set`. */
void checksums_merge(struct checksums *sums, const struct checksums *from, checksum_set set);

/* To and from the form that has arithmetic, which holds no digest. */
struct known_sums checksums_to_sums(const struct checksums *sums);
void checksums_put_sums(struct checksums *sums, const struct known_sums *from);

static inline struct checksums checksums_of_sum(enum sum_id id, uint64_t value)
{
    struct known_sums one = {SUM_BIT(id)};
    struct checksums sums = {0};

    one.sums.value[id] = value;
    checksums_put_sums(&sums, &one);
    return sums;
}

/* As known_differ() and known_agree(). */
checksum_set checksums_differ(const struct checksums *a, const struct checksums *b);
bool checksums_agree(const struct checksums *a, const struct checksums *b);
