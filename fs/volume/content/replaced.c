#include "fs/volume/content/replaced.h"

#include "fs/volume/content/inside.h"

void replaced_read_whole(struct replaced *r, struct handle *handle)
{
    if (r->begun)
        return;
    *r = (struct replaced){.begun = true, .new.known = SUMS_CRC};
    if (handle_read_disk(handle, handle->sums & SUMS_CRC, NULL, &r->whole))
        r->whole = (struct fixity){0};
}

/* A disk that has failed to give a segment is not asked for it again. */
static struct known_sums read_old(struct handle *handle, const struct bad_segment *bad, sum_set set)
{
    if (!set || file_view(handle->file).condition.finding == STATE_UNREADABLE)
        return (struct known_sums){0};

    uint8_t *buffer = pipeline_get_buffer(handle->pipeline);
    bool read = disk_read(&handle->backing, buffer, bad->length, bad->offset) == bad->length;
    struct known_sums old = {read ? set : 0, sums_compute(set, buffer, read ? bad->length : 0)};
    pipeline_put_buffer(handle->pipeline, buffer);
    return old;
}

void replaced_add(struct replaced *r, struct handle *handle, const struct bad_segment *bad)
{
    uint64_t after = file_size(handle->file) - (bad->offset + bad->length);

    if (!r->begun)
        *r = (struct replaced){true, 0, {SUMS_CRC}, {SUMS_CRC}, {SUMS_CRC}};

    struct known_sums old = read_old(handle, bad, r->old.known & bad->sums.known);
    known_append(&r->old, &old, bad->length);
    known_append(&r->new, &bad->sums, bad->length);
    r->size += bad->length;
    r->difference.known = r->old.known;
    for_each_sum(id, r->difference.known)
        r->difference.sums.value[id] ^=
            crc_shift(id, old.sums.value[id] ^ bad->sums.sums.value[id], after);
}

struct amendment replaced_amendment(const struct replaced *r, struct file *file, bool partial)
{
    struct amendment sums = {{true, r->size}, {true, r->size}, partial};

    if (partial) {
        checksums_put_sums(&sums.before.sums, &r->old);
        checksums_put_sums(&sums.after.sums, &r->new);
        return sums;
    }
    sums.after = file_fixity(file);
    if (r->whole.has_size) {
        sums.before = r->whole;
        return sums;
    }

    struct known_sums before = checksums_to_sums(&sums.after.sums);
    before.known &= r->difference.known;
    for_each_sum(id, before.known)
        before.sums.value[id] ^= r->difference.sums.value[id];
    sums.before.size = sums.after.size;
    checksums_put_sums(&sums.before.sums, &before);
    return sums;
}
