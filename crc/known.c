#include "crc/known.h"

void known_extend(struct known_sums *sums, uint64_t zeros)
{
    if (zeros == 0)
        return;
    sums->known &= SUMS_CRC;
    for_each_sum(id, sums->known)
        sums->sums.value[id] = crc_extend_zeros(id, sums->sums.value[id], zeros);
}

void known_append(struct known_sums *sums, const struct known_sums *next, uint64_t next_size)
{
    sums->known &= next->known & SUMS_CRC;
    for_each_sum(id, sums->known)
        sums->sums.value[id] =
            crc_combine(id, sums->sums.value[id], next->sums.value[id], next_size);
}

sum_set known_differ(const struct known_sums *a, const struct known_sums *b)
{
    sum_set differ = 0;

    for_each_sum(id, a->known & b->known)
        if (a->sums.value[id] != b->sums.value[id])
            differ |= SUM_BIT(id);
    return differ;
}
