/* How attributes are shown to the kernel, and for how long: uid=, umask=, attr_timeout= and kin. */
#pragma once

#include <sys/stat.h>

#include "common/util.h"

#define AS_STORED (-1)

struct view {
    int64_t uid, gid, umask, fmask, dmask;                /* each may be AS_STORED */
    double entry_timeout, attr_timeout, negative_timeout; /* how long an outside change can hide */
};

#define DEFAULT_VIEW ((struct view){AS_STORED, AS_STORED, AS_STORED, AS_STORED, AS_STORED, 1, 1, 0})

/* Whether any mode is replaced; and whether any mode, owner or group is. */
bool view_has_mask(const struct view *view);
bool view_overrides(const struct view *view);

void view_apply(const struct view *view, struct stat *st);
