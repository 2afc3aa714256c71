/* Inside lib/: summing a file where it lies in the page cache, with no copy. */
#pragma once

#include "crc/sum.h"

/* Installs the handler of SIGBUS, once for the process. False if files cannot be mapped safely. */
bool mapping_prepare(void);

/*
 * The CRCs of `size` bytes at `offset`. False if they are not cached or cannot be mapped, or if the
 * file has shrunk or its disk has failed. Reading them then gives the sums, or the cause.
 */
bool mapping_sum(int fd, uint64_t offset, size_t size, sum_set set, struct sums *sums);
