/* The bytes of a file that one shard checks, when the file is split between several. */
#pragma once

#include "fs/volume/content/handle.h"

/* [start, end) of a file that was taken to have `size` bytes. All zeros is a whole file. */
struct part {
    uint64_t start, end, size;
};

/* Whether the file is not split after all. */
static inline bool part_is_whole(const struct part *part)
{
    return part->start == 0 && part->end == part->size;
}

/* The last part has whatever lies beyond, as when the disk and the record differ in size. */
static inline uint64_t part_limit(const struct part *part)
{
    return part->end == part->size ? TO_THE_END : part->end;
}
