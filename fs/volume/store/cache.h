/*
 * Getting a file out of the caches, where O_DIRECT cannot be relied on to go past them.
 *
 * ext4 with data=journal, btrfs and bindfs all accept O_DIRECT, and may answer from the cache all
 * the same. What is not in a cache, though, can only come from the disk.
 */
#pragma once

#include "fs/volume/store/store.h"

/* Write a range of the file's own page cache back, and drop it too. Length 0 means to the end. */
void cache_flush(int fd, uint64_t offset, uint64_t length);
void cache_drop(int fd, uint64_t offset, uint64_t length);

/* Drops all of the file, from the caches beneath too. False if some of it may be left in one. */
bool cache_evict(const struct store *store, int fd);

/* A driver reads its device through a cache that knows no files. Drops that, once for a scrub. */
void cache_evict_device(const struct store *store);
