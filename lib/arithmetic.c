/* The calls on one CRC, which need no engine. */
#include "lib/engine.h"

/* Returns the sum_id. */
static int check_crc(unsigned sum, const uint64_t *crc, uint64_t other)
{
    if (!(sum & SUMS_CRC) || !powerof2(sum))
        return refuse(-EINVAL, "%#x is not one CRC", sum);
    if (!crc)
        return refuse(-EINVAL, "the place of the CRC is NULL");

    int id = __builtin_ctz(sum);
    if ((*crc | other) > UINT32_MAX && sum_bytes((enum sum_id)id) == 4)
        return refuse(-EINVAL, "a value has more bits than that CRC");
    return id;
}

int crcfs_update(unsigned sum, uint64_t *crc, const void *data, size_t size)
{
    int id = check_crc(sum, crc, 0);

    if (id < 0)
        return id;
    if (!data && size)
        return refuse(-EINVAL, "the data is NULL");
    if (size)
        *crc = crc_update((enum sum_id)id, *crc, data, size);
    return 0;
}

int crcfs_combine(unsigned sum, uint64_t *crc, uint64_t next_crc, uint64_t next_size)
{
    int id = check_crc(sum, crc, next_crc);

    if (id < 0)
        return id;
    *crc = crc_combine((enum sum_id)id, *crc, next_crc, next_size);
    return 0;
}
