/*
 * Rebuilding a segment from its stripe's parity.
 *
 * Parity that is stale is tried too. To it, a block that has been written since is just another
 * lost one. So rot that was already there when a file was appended to, or patched, can be healed.
 */
#include <fcntl.h>
#include <string.h>

#include "fs/volume/sources/inside.h"

/* Bytes of a file, from some offset on. */
struct window {
    int fd;
    uint64_t start;
    struct backing *backing; /* to ask again by, or NULL */
};

static ssize_t read_window(void *context, uint64_t offset, size_t length, void *buffer)
{
    const struct window *window = context;
    ssize_t count = pread_full(window->fd, buffer, length, window->start + offset);

    if (count >= 0 || !window->backing)
        return count;

    /* The cache fails a good sector along with a bad one that shares its page. */
    _Alignas(SECTOR_SIZE) uint8_t sector[SECTOR_SIZE];
    count = disk_read_uncached(window->backing, sector, length, window->start + offset);
    memcpy(buffer, sector, (size_t)MAX(count, 0));
    return count;
}

/* The segment's codewords have a block in every row. One by one, each would take a seek. */
static void read_ahead(const struct window *data, const struct layout *layout, struct range segment)
{
    uint64_t row = layout->width * PARITY_BLOCK, length = segment.end - segment.start;

    if (layout->blocks->count == 1)
        for (uint64_t at = (segment.start - data->start) % row; at < layout->size; at += row)
            posix_fadvise(data->fd, (off_t)(data->start + at), (off_t)MIN(length, row),
                          POSIX_FADV_WILLNEED);
}

/* Returns a descriptor of its pack. That may be deleted just as it is opened, by a tidying. */
static int find_stripe(const struct search *search, uint64_t number, struct stripe *stripe)
{
    int fd = -ENOENT;

    for (int tries = 0; tries < 2 && fd == -ENOENT; tries++) {
        if (catalog_get_stripe(search->sources->catalog, search->id, number, stripe) ||
            !stripe->blocks.count)
            return -ENOENT;
        fd = pack_open(search->sources->packs, stripe->extent.pack);
    }
    return fd;
}

int rebuild_segment(struct search *search, struct range segment, struct decoder *decoder,
                    uint8_t *data)
{
    AUTO_STRIPE struct stripe stripe = {0};
    AUTO_CLOSE int pack_fd = find_stripe(search, segment.start / STRIPE_SIZE, &stripe);

    if (pack_fd < 0)
        return pack_fd;

    /* Through the cache: a good copy of a block there is as welcome as one on the disk. */
    AUTO_CLOSE int own_fd = search->own ? fd_reopen_quietly(search->own->fd, O_RDONLY) : -1;
    struct layout layout = layout_of(stripe.size, &stripe.blocks, stripe.percent);
    struct window stored = {pack_fd, stripe.extent.start};
    struct window own = {own_fd, stripe.number * STRIPE_SIZE, search->own};
    int err = 0;

    decoder->layout = &layout;
    decoder->stored = (struct source){read_window, &stored};
    decoder->data = (struct source){read_window, &own};
    decoder->copy_offset = own.start;
    read_ahead(&own, &layout, segment);

    for (uint64_t at = segment.start; at < segment.end && !err; at += PARITY_BLOCK) {
        uint8_t block[PARITY_BLOCK] = {0}; /* it may have been longer when the parity was made */
        size_t length = MIN(PARITY_BLOCK, segment.end - at);
        memcpy(block, data + (at - segment.start), length);
        err = decode_block(decoder, (at - own.start) / PARITY_BLOCK, block);
        memcpy(data + (at - segment.start), block, length);
    }
    return err;
}
