/* The daemon's end of /dev/fuse, beneath libfuse. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* Older headers lack these. */
#define OPCODE_TMPFILE 51 /* comes to op_create() */
#define OPCODE_STATX 52   /* comes to op_getattr() */

struct mount;

struct channel {
    uint64_t offered;         /* the flags of the kernel's INIT */
    atomic_bool initializing; /* between that and its reply */
};

/* Call once the session is mounted. */
int channel_attach(struct mount *mount);

/* What the kernel called the request that this thread is serving. */
uint32_t channel_opcode(void);
