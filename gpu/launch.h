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

#define PART_UNIT 65536 /* a task is cut at multiples of this from its end */

#define PAIR_SET 3U /* CRC-32 and CRC-32C, which share a scan */
#define PAIR_ID 3   /* where the product of their polynomials is, after the CRCs */

/* Bytes that the device can read, of any alignment. */
struct task {
    uint64_t address, size;
};

/* A CRC as the kernel needs it. Values are reflected, in the low `bytes` of their word. */
struct warp_crc {
    uint64_t bytes;
    uint64_t polynomial;
    uint64_t advance[8 * 256];        /* [256k + b]: b as byte k, times x^(8 * ROW_BYTES) */
    uint64_t position[ROW_BYTES / 4]; /* [i]: x^(8 * the bytes from word i to its row's end) */
    uint64_t power[64];               /* [k]: x^(8 * 2^k) */
};

/* The kernel's one argument. The addresses are the device's. */
struct launch {
    uint64_t crcs;    /* struct warp_crc, by sum_id, and then PAIR_ID */
    uint64_t tasks;   /* struct task */
    uint64_t results; /* uint64_t: for each task, a finished CRC for each of `columns` */
    uint32_t count;
    uint32_t set, columns; /* the CRCs to compute, and those that have a place in the results */
    uint32_t parts;        /* the most warps that share a task; above 1, results must start as 0 */
    uint32_t shared_bytes; /* a power of two, from 16 KiB to MAX_SHARED_BYTES */
};
