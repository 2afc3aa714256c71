/*
 * libcrcfs: CRCs and XXH3 of buffers and files, on the CPU's vector units or an NVIDIA GPU.
 * libcrcfs(3) is the manual.
 *
 * Any thread may make any call. Those that return an int give 0 or a negative errno, and after a
 * failure crcfs_error() has its cause in words. Every value is the finished, standard one, as zlib
 * or xxhsum would print it.
 */
#ifndef CRCFS_H
#define CRCFS_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifdef __GNUC__
#pragma GCC visibility push(default)
#endif

/*
 * The sums. Where a call takes several, OR them. Each span or range then gets as many values, side
 * by side and in this order.
 */
#define CRCFS_CRC32 0x1U
#define CRCFS_CRC32C 0x2U
#define CRCFS_CRC64NVME 0x4U
#define CRCFS_XXH3 0x8U /* no CRC: it cannot be updated or combined, or run on a GPU */

/* Of this thread's last call that failed. It lasts until the next one fails. */
const char *crcfs_error(void);

/* ---- One CRC, on the calling thread ---- */

/* Makes *crc, the CRC of a message, that of the message and then `data`. Start from 0. */
int crcfs_update(unsigned sum, uint64_t *crc, const void *data, size_t size);

/* The same, given only the CRC and the size of what follows. */
int crcfs_combine(unsigned sum, uint64_t *crc, uint64_t next_crc, uint64_t next_size);

/* ---- Engines ---- */

struct crcfs_engine;

/* Kinds */
#define CRCFS_AUTO 0U /* the CPU, and a GPU where that pays */
#define CRCFS_CPU 1U
#define CRCFS_GPU 2U

/* Flags */
#define CRCFS_START_GPU 0x1U /* start CUDA now, not when the CPU is short; fail without a GPU */
#define CRCFS_MAP_FILES 0x2U /* map files where that is faster; installs a handler of SIGBUS */

/* Zero it and set `size`, so that later releases can add to its end. */
struct crcfs_options {
    size_t size; /* sizeof(struct crcfs_options) */
    unsigned kind;
    unsigned threads; /* callers included, up to 1,024; 0 for one for each core */
    uint64_t flags;

    /* Is told once, on any thread, if the GPU fails and the CPU takes over. May be NULL. */
    void (*log)(void *context, const char *text);
    void *log_context;
};

/* `options` may be NULL. An engine does not survive a fork. */
int crcfs_open(const struct crcfs_options *options, struct crcfs_engine **engine);

/* Once its calls have returned, and before any CUDA context that it was used in goes. */
void crcfs_close(struct crcfs_engine *engine);

/* Counters */
#define CRCFS_CPU_BYTES 0U
#define CRCFS_GPU_BYTES 1U
#define CRCFS_GPU_ERRORS 2U

/* A total since it was opened, over crcfs_sum() and crcfs_sum_ranges(). */
int crcfs_count(struct crcfs_engine *engine, unsigned counter, uint64_t *total);

/* ---- Memory ---- */

struct crcfs_span {
    const void *data; /* any alignment */
    size_t size;      /* any length, 0 too */
};

/* Sums spans of the host's memory, and returns when all are done. */
int crcfs_sum(struct crcfs_engine *engine, unsigned sums, const struct crcfs_span *spans,
              size_t count, uint64_t *values);

/*
 * Queues the CRCs of spans on `stream`, a cudaStream_t or CUstream, and does not wait for them. The
 * data, `spans` and `values` must all be in device, managed or pinned memory. They are read and
 * written in the stream's order.
 */
int crcfs_sum_device(struct crcfs_engine *engine, unsigned sums, const struct crcfs_span *spans,
                     size_t count, uint64_t *values, void *stream);

#define CRCFS_BUFFER_SIZE 0x200000U

/* Lends a buffer of that size, which the engine's GPU can read with no copy on the host. */
int crcfs_get_buffer(struct crcfs_engine *engine, void **buffer);
void crcfs_put_buffer(struct crcfs_engine *engine, void *buffer);

/* ---- Descriptors ---- */

#define CRCFS_HERE UINT64_MAX   /* an offset: read on from the descriptor's position, and move it */
#define CRCFS_TO_END UINT64_MAX /* a length */

struct crcfs_range {
    int fd;
    int result; /* out: 0 or a negative errno; -ERANGE if the file ends before the range does */
    uint64_t offset, length;
    uint64_t summed; /* out: the bytes that the values are of */

    /* Is shown every byte, in order, on any thread: for a digest of your own. May be NULL. */
    void (*tap)(void *context, const void *data, size_t size);
    void *tap_context;

    uint64_t flags; /* 0; for later releases */
};

/* Reads and sums every range, several at once. Returns the first `result` that is not 0. */
int crcfs_sum_ranges(struct crcfs_engine *engine, unsigned sums, struct crcfs_range *ranges,
                     size_t count, uint64_t *values);

#ifdef __GNUC__
#pragma GCC visibility pop
#endif

#ifdef __cplusplus
}
#endif

#endif
