#include "crc/checksum.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

static const struct {
    const char *name, *tag;
    unsigned offset, bytes; /* in struct checksums */
} table[CHECKSUM_COUNT] = {
    [SUM_CRC32] = {"crc32", "CRC32", 0, 4},
    [SUM_CRC32C] = {"crc32c", "CRC32C", 4, 4},
    [SUM_CRC64NVME] = {"crc64nvme", "CRC64NVME", 8, 8},
    [SUM_XXH3] = {"xxh3", "XXH3", 16, 8},
    [DIGEST_SHA256] = {"sha256", "SHA256", 24, 32},
    [DIGEST_SHA512] = {"sha512", "SHA512", 56, 64},
    [DIGEST_SHA1] = {"sha1", "SHA1", 120, 20},
    [DIGEST_MD5] = {"md5", "MD5", 140, 16},
    [DIGEST_SHA224] = {"sha224", "SHA224", 156, 28},
    [DIGEST_SHA384] = {"sha384", "SHA384", 184, 48},
};

const char *checksum_name(checksum_id id)
{
    return table[id].name;
}

const char *checksum_tag(checksum_id id)
{
    return table[id].tag;
}

unsigned checksum_bytes(checksum_id id)
{
    return table[id].bytes;
}

static bool spells(const char *text, size_t length, const char *name)
{
    for (const char *end = text + length; text < end; text++)
        if (*text != '-' && (!*name || tolower((uint8_t)*text) != *name++))
            return false;
    return !*name;
}

bool checksum_find(const char *name, size_t length, checksum_id *id)
{
    for (*id = 0; *id < CHECKSUM_COUNT; ++*id)
        if (spells(name, length, table[*id].name))
            return true;
    return false;
}

void checksum_list_add(struct checksum_list *list, checksum_id id)
{
    if (!(list->set & SUM_BIT(id)))
        list->ids[list->count++] = id;
    list->set |= SUM_BIT(id);
}

bool checksum_list_parse(struct checksum_list *list, const char *text, checksum_set allowed)
{
    do {
        size_t length = strcspn(text, ":,");
        checksum_id id;
        if (!checksum_find(text, length, &id) || !(SUM_BIT(id) & allowed))
            return false;
        checksum_list_add(list, id);
        text += length;
    } while (*text++);
    return true;
}

struct checksum_text checksum_names(checksum_set set, const char *separator)
{
    struct checksum_text out = {""};

    for_each_checksum(id, set) {
        size_t length = strlen(out.text);
        snprintf(out.text + length, sizeof(out.text) - length, "%s%s", length ? separator : "",
                 table[id].name);
    }
    return out;
}

const uint8_t *checksum_value(const struct checksums *sums, checksum_id id)
{
    return sums->bytes + table[id].offset;
}

void checksum_put(struct checksums *sums, checksum_id id, const void *value)
{
    memcpy(sums->bytes + table[id].offset, value, table[id].bytes);
    sums->known |= SUM_BIT(id);
}

struct checksum_text checksum_hex(const struct checksums *sums, checksum_id id)
{
    struct checksum_text out;

    hex_encode(out.text, checksum_value(sums, id), table[id].bytes);
    return out;
}

struct checksum_text checksum_base64(const struct checksums *sums, checksum_id id)
{
    AUTO_FREE char *text = base64_encode(checksum_value(sums, id), table[id].bytes);
    struct checksum_text out;

    snprintf(out.text, sizeof(out.text), "%s", text);
    return out;
}

bool checksum_parse(struct checksums *sums, checksum_id id, const char *text, size_t length)
{
    uint8_t value[CHECKSUM_MAX_BYTES];
    size_t size = table[id].bytes;

    if (length == 2 * size && hex_decode(value, text, size)) {
        checksum_put(sums, id, value);
        return true;
    }
    if (length != 4 * DIV_ROUND_UP(size, 3))
        return false;

    AUTO_FREE char *word = xasprintf("%.*s", (int)length, text);
    AUTO_FREE char *decoded = base64_decode(word, &size);
    if (!decoded || size != table[id].bytes)
        return false;
    checksum_put(sums, id, decoded);
    return true;
}

void checksums_merge(struct checksums *sums, const struct checksums *from, checksum_set set)
{
    for_each_checksum(id, from->known & set)
        checksum_put(sums, id, checksum_value(from, id));
}

struct known_sums checksums_to_sums(const struct checksums *sums)
{
    struct known_sums out = {sums->known & SUMS_ALL};

    for_each_sum(id, out.known)
        for (unsigned i = 0; i < table[id].bytes; i++)
            out.sums.value[id] = out.sums.value[id] << 8 | checksum_value(sums, id)[i];
    return out;
}

void checksums_put_sums(struct checksums *sums, const struct known_sums *from)
{
    for_each_sum(id, from->known) {
        uint64_t big_endian = htobe64(from->sums.value[id] << (64 - 8 * table[id].bytes));
        checksum_put(sums, id, &big_endian);
    }
}

checksum_set checksums_differ(const struct checksums *a, const struct checksums *b)
{
    checksum_set differ = 0;

    for_each_checksum(id, a->known & b->known)
        if (memcmp(checksum_value(a, id), checksum_value(b, id), table[id].bytes) != 0)
            differ |= SUM_BIT(id);
    return differ;
}

bool checksums_agree(const struct checksums *a, const struct checksums *b)
{
    return a->known & b->known && !checksums_differ(a, b);
}
