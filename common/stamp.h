/* What is remembered of an inode, to know it again and to tell that it has changed. */
#pragma once

#include "common/util.h"

/* Tells an inode from all others, past and future, if `birth` is not 0. */
struct hint {
    uint64_t inode;
    int64_t birth;
};

struct stamp {
    uint64_t size;
    int64_t mtime, ctime; /* nanoseconds */
};

static inline bool hint_equal(struct hint a, struct hint b)
{
    return a.inode == b.inode && a.birth == b.birth;
}

static inline bool stamp_equal(struct stamp a, struct stamp b)
{
    return a.size == b.size && a.mtime == b.mtime && a.ctime == b.ctime;
}
