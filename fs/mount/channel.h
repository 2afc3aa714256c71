/* The daemon's end of /dev/fuse, beneath libfuse. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct mount;

struct channel {
    uint64_t offered;         /* the flags of the kernel's INIT */
    atomic_bool initializing; /* between that and its reply */
};

/* Call once the session is mounted. */
int channel_attach(struct mount *mount);
