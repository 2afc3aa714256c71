#include "fs/volume/home/options.h"

#include <string.h>

int parse_segment_size(const char *text, uint32_t *size, struct error *error)
{
    uint64_t bytes;

    if (!parse_size(text, &bytes) || bytes < SEGMENT_SIZE_MIN || bytes > SEGMENT_SIZE_MAX ||
        !powerof2(bytes))
        return fail(error, -EINVAL, "%s is not a power of two from 4K to 1M", quoted(text));
    *size = (uint32_t)bytes;
    return 0;
}

int parse_sums(const char *text, sum_set *sums, struct error *error)
{
    const char *name = text;

    *sums = SUM_BIT(SUM_CRC32);
    do {
        size_t length = strcspn(name, ":,");
        enum sum_id id;
        if (!sum_find(name, length, &id) || !(SUM_BIT(id) & SUMS_CRC))
            return fail(error, -EINVAL,
                        "%s is not a list of crc32, crc32c and crc64nvme, such as crc32:crc32c",
                        quoted(text));
        *sums |= SUM_BIT(id);
        name += length;
    } while (*name++);
    return 0;
}
