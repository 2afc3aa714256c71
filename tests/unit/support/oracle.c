#include "tests/unit/support/oracle.h"

#include <sys/mman.h>
#include <xxhash.h>
#include <zlib.h>

/* The polynomial is as published. Each byte's eight steps are worked out once. */
static uint64_t bitwise(uint64_t polynomial, unsigned bits, const uint8_t *data, size_t size)
{
    uint64_t ones = UINT64_MAX >> (64 - bits), crc = ones, reflected = 0, steps[256];

    for (unsigned bit = 0; bit < bits; bit++)
        reflected = reflected << 1 | (polynomial >> bit & 1);
    for (unsigned byte = 0; byte < 256; byte++) {
        steps[byte] = byte;
        for (int bit = 0; bit < 8; bit++)
            steps[byte] = steps[byte] >> 1 ^ (reflected & -(steps[byte] & 1));
    }
    for (size_t i = 0; i < size; i++)
        crc = crc >> 8 ^ steps[(crc ^ data[i]) & 0xff];
    return crc ^ ones;
}

uint64_t oracle(unsigned sum, const void *data, size_t size)
{
    switch (sum) {
    case CRCFS_CRC32:
        return crc32_z(0, data, size);
    case CRCFS_CRC32C:
        return bitwise(0x1edc6f41, 32, data, size);
    case CRCFS_CRC64NVME:
        return bitwise(0xad93d23594c93659, 64, data, size);
    default:
        return XXH3_64bits(data, size);
    }
}

const uint64_t *assert_values(const uint64_t *values, unsigned sums, const void *data, size_t size)
{
    for (unsigned sum = 1; sum <= sums; sum *= 2)
        if (sums & sum)
            assert_int_equal(*values++, oracle(sum, data, size));
    return values;
}

struct crcfs_engine *open_engine(unsigned kind, unsigned threads, uint64_t flags)
{
    struct crcfs_options options = {sizeof(options), kind, threads, flags};
    struct crcfs_engine *engine;

    if (crcfs_open(&options, &engine))
        assert_string_equal(crcfs_error(), "");
    return engine;
}

uint64_t counted(struct crcfs_engine *engine, unsigned counter)
{
    uint64_t total = 0;

    assert_int_equal(crcfs_count(engine, counter, &total), 0);
    return total;
}

int file_of(const void *data, size_t size)
{
    int fd = memfd_create("data", 0);

    assert_int_equal(pwrite_full(fd, data, size, 0), 0);
    return fd;
}
