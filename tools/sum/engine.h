/* crcfs-sum's use of libcrcfs. */
#pragma once

#include "crc/pipeline.h"
#include "lib/crcfs.h"

/* Opens an engine that logs a failing GPU. On failure it returns NULL; see crcfs_error(). */
struct crcfs_engine *engine_open(enum engine kind, unsigned threads, uint64_t flags);
