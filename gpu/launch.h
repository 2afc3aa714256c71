/* What the host and the GPU agree on. This is C and CUDA C++. */
#pragma once

#include <stdint.h>

#define KERNEL_NAME "sum_tasks"
#define BLOCK_THREADS 1024
#define WARP_THREADS 32
#define CHUNK_BYTES 16                                   /* what a thread loads at once */
#define ROW_BYTES ((uint64_t)WARP_THREADS * CHUNK_BYTES) /* what a warp loads at once */

/* Enough for a copy of a 32-bit CRC's tables in each bank, so that no two threads collide. */
#define MAX_SHARED_BYTES (WARP_THREADS * 4 * 256 * 4)

/* A warp's unit of work: bytes on the device, of any alignment. */
struct task {
    uint64_t address;
    uint32_t size;
};

/* A CRC as the kernel needs it. Values are reflected, in the low `bytes` of their word. */
struct warp_crc {
    uint64_t bytes;
    uint64_t polynomial;
    uint64_t advance[8 * 256];        /* [256k + b]: b as byte k, times x^(8 * ROW_BYTES) */
    uint64_t position[ROW_BYTES / 4]; /* [i]: x^(8 * the bytes from word i to its row's end) */
};

/* The kernel's one argument. The addresses are the device's. */
struct launch {
    uint64_t crcs;    /* struct warp_crc, by sum_id */
    uint64_t tasks;   /* struct task */
    uint64_t results; /* uint64_t: the finished CRC of task t is at [sum_id * count + t] */
    uint32_t count;
    uint32_t set;
    uint32_t shared_bytes; /* a power of two, from 16 KiB to MAX_SHARED_BYTES */
};
