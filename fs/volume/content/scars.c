/*
 * A healing that is cut short leaves the file's times as an edit would, so only the bytes can tell
 * whether there has been one since. A *scar* is the CRC of each sector of a bad segment, as it was
 * before anything was written back. A sector that is neither that nor right is somebody's work.
 */
#include <endian.h>
#include <string.h>

#include "fs/volume/content/inside.h"

struct scar {
    uint32_t crcs[SEGMENT_SIZE_MAX / SECTOR_SIZE]; /* little-endian */
    size_t size;                                   /* in bytes, of those in use */
};

static int take_scar(struct handle *handle, const struct bad_segment *bad, uint8_t *found,
                     struct ranges *lost, struct scar *scar)
{
    ssize_t count = disk_read_sectors(&handle->backing, found, bad->length, bad->offset, lost);

    scar->size = DIV_ROUND_UP(bad->length, SECTOR_SIZE) * sizeof(scar->crcs[0]);
    for (size_t at = 0; at < bad->length && count >= 0; at += SECTOR_SIZE)
        scar->crcs[at / SECTOR_SIZE] =
            htole32(crc32c_of(found + at, MIN(SECTOR_SIZE, bad->length - at)));
    return (int)MIN(count, 0);
}

/* The mending's first write makes them durable. The first segment of `buffer` is left alone. */
int scars_note(struct handle *handle, struct mending *mending, struct range range, uint8_t *buffer,
               const struct cancel *cancel)
{
    struct catalog *catalog = home_catalog(handle->content->home);
    struct bad_segment bad = {ROUND_DOWN(range.start, handle->segment_size)};
    int err;

    while (!(err = mending_next(mending, &bad)) && bad.offset < range.end) {
        struct ranges lost = {0};
        struct scar scar;

        err = take_scar(handle, &bad, buffer + SEGMENT_SIZE_MAX, &lost, &scar);
        ranges_clear(&lost);
        if (!err)
            err = cancel_check(cancel);
        if (!err)
            err = catalog_admit(catalog, DEMAND_CHANGE);
        if (!err)
            err =
                catalog_put_scar(catalog, file_id(handle->file), bad.offset, scar.crcs, scar.size);
        if (err)
            break;
        journal_request(handle->content->journal);
    }
    return err == -ENOENT ? 0 : err;
}

static int check_segment(struct handle *handle, const struct bad_segment *bad, uint8_t *buffer)
{
    int64_t id = file_id(handle->file);
    struct search search = content_search(handle->content, id, handle);
    uint8_t *found = buffer + SEGMENT_SIZE_MAX;
    struct ranges lost = {0};
    struct scar then, now;
    int err = take_scar(handle, bad, found, &lost, &now);
    bool noted = !catalog_get_scar(home_catalog(handle->content->home), id, bad->offset, then.crcs,
                                   now.size);
    bool searched = false;

    for (size_t i = 0, at = 0; at < bad->length && !err; i++, at += SECTOR_SIZE) {
        if ((noted && then.crcs[i] == now.crcs[i]) ||
            ranges_overlap(&lost, bad->offset + at, bad->offset + at + 1))
            continue;
        if (!searched)
            err = search_segment(&search, bad, buffer);
        searched = true;
        if (!err && memcmp(found + at, buffer + at, MIN(SECTOR_SIZE, bad->length - at)) != 0)
            err = -EDAMAGE;
    }
    ranges_clear(&lost);
    return err;
}

int scars_check(struct handle *handle, struct mending *mending, uint8_t *buffer,
                const struct cancel *cancel)
{
    struct bad_segment bad = {0};
    int err = 0;

    while (!err) {
        err = mending_next(mending, &bad);
        if (!err)
            err = cancel_check(cancel);
        if (!err)
            err = check_segment(handle, &bad, buffer);
    }
    return err == -ENOENT ? 0 : err;
}
