/* States and settings, as users write and read them. */
#include <string.h>

#include "fs/volume/volume.h"

static const char *const state_names[STATE_COUNT] = {
    [STATE_OK] = "ok",
    [STATE_NEW] = "new",
    [STATE_MOVED] = "moved",
    [STATE_RECOVERED] = "recovered",
    [STATE_CORRUPT] = "corrupt",
    [STATE_MODIFIED] = "modified",
    [STATE_MISSING] = "missing",
    [STATE_UNREADABLE] = "unreadable",
    [STATE_UNVERIFIABLE] = "unverifiable",
};

const char *state_name(enum state state)
{
    return state_names[state];
}

bool state_find(const char *name, enum state *state)
{
    for (*state = 0; *state < STATE_COUNT; ++*state)
        if (!strcmp(name, state_names[*state]))
            return true;
    return false;
}

bool state_is_finding(enum state state)
{
    return state >= STATE_CORRUPT && state <= STATE_UNREADABLE;
}

enum state record_state(const struct record *record)
{
    if (record->flags & RECORD_RECOVERED)
        return STATE_RECOVERED;
    if (record->flags & RECORD_MOVED)
        return STATE_MOVED;
    return record->total.known ? STATE_OK : STATE_NEW;
}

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
