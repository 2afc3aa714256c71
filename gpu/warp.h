/*
 * One thread's share of a CRC, as a template that the host can compile too. The including file
 * defines WORD, the type of the CRC, and NAME(), which gives the functions their own names.
 *
 * A task is a head up to the first aligned chunk, whole chunks, and a tail. The chunks are laid in
 * rows of one for each thread of a warp, and the last row is full: zeros in front change nothing.
 * A thread keeps a state for each word of its chunk, and for each row advances it by a row's
 * length and adds the word. It then multiplies each state by its distance from the end. The sum of
 * these over the warp is the CRC's state before the tail.
 */
#include <stdbool.h>
#include <string.h>

#include "gpu/part.h"

#define WORDS (CHUNK_BYTES / sizeof(WORD))
#define TABLE_WORDS (256 * sizeof(WORD))
#define TOGETHER (sizeof(WORD) / 4)    /* tables that are interleaved */
#define DEPTH (8 / (uint32_t)TOGETHER) /* loads in flight: as many as the registers hold */

THREAD void NAME(load_chunk)(WORD *words, uint64_t address)
{
#ifdef __CUDACC__
    uint4 chunk = __ldg((const uint4 *)address);
    memcpy(words, &chunk, CHUNK_BYTES);
#else
    if (address % CHUNK_BYTES)
        __builtin_trap(); /* as a GPU would */
    memcpy(words, (const void *)address, CHUNK_BYTES);
#endif
}

THREAD WORD NAME(times_x)(WORD polynomial, WORD value)
{
    return value >> 1 ^ (value & 1 ? polynomial : 0);
}

THREAD WORD NAME(add_bytes)(WORD polynomial, WORD state, uint64_t address, uint32_t size)
{
    for (uint32_t i = 0; i < size; i++) {
        state ^= ((const uint8_t *)address)[i];
        for (int bit = 0; bit < 8; bit++)
            state = NAME(times_x)(polynomial, state);
    }
    return state;
}

THREAD uint32_t NAME(head_size)(struct task task)
{
    uint32_t gap = (uint32_t)(-task.address % CHUNK_BYTES);

    return gap < task.size ? gap : (uint32_t)task.size;
}

/*
 * The copies of the tables that fit. They are interleaved, word by word, so that the threads which
 * look up at once each stay in a bank of their own. With 64-bit words 16 threads do, and only 8
 * copies fit. So there tables are interleaved in twos, and half the threads take the odd one first.
 */
THREAD uint32_t NAME(copies)(uint32_t shared_bytes)
{
    return shared_bytes / sizeof(WORD) / TABLE_WORDS;
}

/* A thread's part in filling its block's shared memory. */
THREAD void NAME(fill_tables)(const struct warp_crc *crc, WORD *shared, uint32_t copies,
                              uint32_t thread)
{
    for (uint32_t i = thread; i < TABLE_WORDS * copies; i += BLOCK_THREADS) {
        uint32_t word = i / copies, table = word / (256 * TOGETHER) * TOGETHER + word % TOGETHER;

        shared[i] = (WORD)crc->advance[256 * table + word / TOGETHER % 256];
    }
}

THREAD WORD NAME(advance)(const WORD *shared, uint32_t copies, uint32_t rank, WORD state)
{
    uint32_t odd_first = TOGETHER > 1 && rank & copies;
    WORD product = 0;

    UNROLLED
    for (uint32_t turn = 0; turn < TOGETHER; turn++) {
        uint32_t odd = turn ^ odd_first;
        const WORD *copy = shared + odd * copies + (rank & (copies - 1));
        WORD bytes = state >> 8 * odd;

        UNROLLED
        for (uint32_t k = 0; k < 4; k++) {
            uint32_t byte = (uint32_t)(bytes >> 8 * TOGETHER * k) & 0xff;
            uint32_t index = (256 * k + byte) * (uint32_t)TOGETHER * copies;
            product ^= copy[index];
        }
    }
    return product;
}

/* The sum of each state times its factor, by Horner's rule on all of them at once. */
THREAD WORD NAME(place)(WORD polynomial, const WORD *states, const uint64_t *positions)
{
    WORD factors[WORDS], sum = 0;

    UNROLLED
    for (uint32_t w = 0; w < WORDS; w++)
        factors[w] = (WORD)positions[w];
    UNROLLED
    for (uint32_t bit = 0; bit < 8 * sizeof(WORD); bit++) {
        sum = NAME(times_x)(polynomial, sum);
        UNROLLED
        for (uint32_t w = 0; w < WORDS; w++)
            sum ^= states[w] >> bit & 1 ? factors[w] : 0;
    }
    return sum;
}

THREAD bool NAME(has_chunks)(struct task task)
{
    return task.size - NAME(head_size)(task) >= CHUNK_BYTES;
}

/* The states of thread `rank` after the last row, for a CRC whose register begins as `start`. */
THREAD void NAME(scan)(const struct warp_crc *crc, const WORD *shared, uint32_t copies,
                       struct task task, uint32_t rank, WORD start, WORD *states)
{
    uint32_t head = NAME(head_size)(task);
    uint64_t chunks = (task.size - head) / CHUNK_BYTES;
    uint32_t first = (uint32_t)-chunks % WARP_THREADS; /* the rank that has the first chunk */
    uint32_t rows = (uint32_t)((first + chunks) / WARP_THREADS);
    uint64_t address = task.address + head + ((uint64_t)rank - first) * CHUNK_BYTES;

    UNROLLED
    for (uint32_t w = 0; w < WORDS; w++)
        states[w] = 0;
    if (rank == first)
        states[0] = NAME(add_bytes)((WORD)crc->polynomial, start, task.address, head);

    for (uint32_t row = 0; row < rows; row += DEPTH) {
        WORD loaded[DEPTH][WORDS] = {{0}};

        UNROLLED
        for (uint32_t i = 0; i < DEPTH; i++)
            if (row + i < rows && (row || i || rank >= first))
                NAME(load_chunk)(loaded[i], address + (row + i) * ROW_BYTES);
        UNROLLED
        for (uint32_t i = 0; i < DEPTH; i++) {
            if (row + i >= rows)
                break;
            UNROLLED
            for (uint32_t w = 0; w < WORDS; w++)
                states[w] =
                    (row || i ? NAME(advance)(shared, copies, rank, states[w]) : states[w]) ^
                    loaded[i][w];
        }
    }
}

/* The term of thread `rank`. A task with no chunk has no states, and thread 0 sums its head. */
THREAD WORD NAME(term)(const struct warp_crc *crc, struct task task, uint32_t rank,
                       const WORD *states)
{
    WORD polynomial = (WORD)crc->polynomial;

    if (NAME(has_chunks)(task))
        return NAME(place)(polynomial, states, crc->position + rank * WORDS);
    return rank ? 0 : NAME(add_bytes)(polynomial, ~(WORD)0, task.address, NAME(head_size)(task));
}

/* The task's CRC, from the sum of the warp's terms. */
THREAD WORD NAME(finish)(const struct warp_crc *crc, struct task task, WORD sum)
{
    uint32_t tail = (uint32_t)(task.size - NAME(head_size)(task)) % CHUNK_BYTES;

    return ~NAME(add_bytes)((WORD)crc->polynomial, sum, task.address + task.size - tail, tail);
}

/* As crc_shift(). */
THREAD WORD NAME(shift)(const struct warp_crc *crc, WORD value, uint64_t count)
{
    for (const uint64_t *power = crc->power; count; count >>= 1, power++) {
        if (!(count & 1))
            continue;
        WORD factor = (WORD)*power, product = 0;

        for (uint32_t bit = 0; bit < 8 * sizeof(WORD); bit++)
            product =
                NAME(times_x)((WORD)crc->polynomial, product) ^ (value >> bit & 1 ? factor : 0);
        value = product;
    }
    return value;
}
