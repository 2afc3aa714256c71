/* Sums of which only some may be known. Arithmetic on them keeps those that it can. */
#pragma once

#include "crc/sum.h"

/* The sums of one run of bytes. With none known, the run is unknown. */
struct known_sums {
    sum_set known;
    struct sums sums;
};

/* `sums` as they would be with zeros appended, or with the run `next` appended. */
void known_extend(struct known_sums *sums, uint64_t zeros);
void known_append(struct known_sums *sums, const struct known_sums *next, uint64_t next_size);

/* Those of the sums known to both on which they differ. */
sum_set known_differ(const struct known_sums *a, const struct known_sums *b);

/* Whether two runs of bytes are known to be the same. */
static inline bool known_agree(const struct known_sums *a, const struct known_sums *b)
{
    return a->known & b->known && !known_differ(a, b);
}
