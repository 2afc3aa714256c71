/* What is remembered of an inode, to know it again and to tell that it has changed. */
#pragma once

#include <time.h>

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

/* Wraps outside the years 1678 to 2262, which does no harm to a comparison. */
static inline int64_t time_to_ns(struct timespec time)
{
    return (int64_t)((uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec);
}

/* What that loses: 0 for a time that does not wrap, and otherwise the top half of its seconds. */
static inline int32_t far_part(struct timespec time)
{
    int64_t seconds = time.tv_sec, limit = INT64_MAX / NS_PER_S;

    return seconds > -limit && seconds < limit ? 0 : (int32_t)(seconds >> 32);
}

/* The time that gave those two. */
static inline struct timespec time_from_ns(int64_t ns, int32_t far)
{
    int64_t base = far * ((int64_t)1 << 32);
    int64_t rest = (int64_t)((uint64_t)ns - (uint64_t)base * NS_PER_S);
    int64_t fraction = rest % NS_PER_S, borrow = fraction < 0;

    return (struct timespec){base + rest / NS_PER_S - borrow, fraction + borrow * NS_PER_S};
}

static inline bool hint_equal(struct hint a, struct hint b)
{
    return a.inode == b.inode && a.birth == b.birth;
}

static inline bool stamp_equal(struct stamp a, struct stamp b)
{
    return a.size == b.size && a.mtime == b.mtime && a.ctime == b.ctime;
}
