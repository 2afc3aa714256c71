#include "db/packed.h"

struct value sums_pack(uint8_t *blob, const struct known_sums *items, size_t count)
{
    uint8_t *out = blob + 1;

    blob[0] = 0;
    for (size_t i = 0; i < count; i++)
        blob[0] |= items[i].known;
    for_each_sum(id, blob[0]) {
        int bits = 8 * (int)sum_bytes(id);
        for (size_t i = 0; i < count; i++)
            for (int shift = bits - 8; shift >= 0; shift -= 8)
                *out++ = (uint8_t)(items[i].sums.value[id] >> shift);
    }
    return blob_value(blob, blob[0] ? (size_t)(out - blob) : 0);
}

bool sums_unpack(const struct value *blob, struct known_sums *items, size_t count)
{
    const uint8_t *in = blob->data;
    sum_set set = blob->size ? *in++ : 0;
    size_t size = set != 0;

    for_each_sum(id, set)
        size += sum_bytes(id) * count;
    if (size != blob->size)
        return false;
    for (size_t i = 0; i < count; i++)
        items[i] = (struct known_sums){set};
    for_each_sum(id, set) {
        unsigned bytes = sum_bytes(id);
        for (size_t i = 0; i < count; i++)
            for (unsigned byte = 0; byte < bytes; byte++)
                items[i].sums.value[id] = items[i].sums.value[id] << 8 | *in++;
    }
    return true;
}

struct value digests_pack(uint8_t *blob, const struct checksums *digests)
{
    uint8_t *out = blob + 1;

    blob[0] = (uint8_t)(digests->known >> SUM_COUNT);
    for_each_checksum(id, digests->known & DIGESTS_ALL)
        out = mempcpy(out, checksum_value(digests, id), checksum_bytes(id));
    return blob_value(blob, blob[0] ? (size_t)(out - blob) : 0);
}

bool digests_unpack(const struct value *blob, struct checksums *digests)
{
    const uint8_t *bytes = blob->data;
    size_t at = blob->size != 0;

    for_each_checksum(id, at ? bytes[0] << SUM_COUNT : 0) {
        if (at + checksum_bytes(id) > blob->size)
            return false;
        checksum_put(digests, id, bytes + at);
        at += checksum_bytes(id);
    }
    return at == blob->size;
}
