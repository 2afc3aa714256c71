/* What the repair job and its tool exchange, beside JSON. */
#pragma once

#include <stdint.h>

/* The answer to a question about a directory in a copy. */
struct ownership {
    uint32_t mode, uid, gid;
};
