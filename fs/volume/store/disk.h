/* Reading from the disk itself, since a good copy in the page cache can hide a bad disk. */
#pragma once

#include <stdatomic.h>

#include "common/ranges.h"
#include "fs/volume/store/store.h"

/* An open file of the store. */
struct backing {
    const struct store *store;
    int fd;
    bool honours_direct; /* as its inode said */
    atomic_bool direct;  /* it has O_DIRECT, which is dropped if the store turns out to refuse it */
};

/*
 * As pread_full(), of whole segments into a pipeline buffer. The first goes past the cache if the
 * file was opened that way, and the second regardless.
 */
ssize_t disk_read(struct backing *file, uint8_t *buffer, size_t length, uint64_t offset);
ssize_t disk_read_uncached(struct backing *file, uint8_t *buffer, size_t length, uint64_t offset);

/* What a disk loses at once. */
#define SECTOR_SIZE (4 * KIB)

/*
 * As disk_read_uncached(), but a sector that cannot be read becomes zeros, and is added to `lost`
 * by its bytes in the file. What is past the file's end becomes zeros too.
 */
ssize_t disk_read_sectors(struct backing *file, uint8_t *buffer, size_t length, uint64_t offset,
                          struct ranges *lost);

/* Whether a read failed because the disk, or the store's own checksums, cannot give the bytes. */
bool is_media_error(ssize_t err);

/* Sees to it that the next disk_read() of each byte reads the disk. False if some may not. */
bool disk_get_past_cache(struct backing *file);

/* Where the file next has data, or its `size` if nowhere. */
uint64_t disk_next_data(int fd, uint64_t offset, uint64_t size);
