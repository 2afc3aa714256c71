/* The benchmark's method: contenders do the same work in alternating rounds, and must agree. */
#pragma once

#include <time.h>

#include "common/log.h"
#include "lib/crcfs.h"

#define MAX_CONTENDERS 6
#define GPU_ROWS                                                                    \
    "GPU: on the device at 64 KiB, 4 KiB and mixed lengths; two sums in one scan; " \
    "from pinned host memory"

struct contender {
    const char *name;
    void (*run)(void *context, unsigned repeats); /* NULL if it is absent */
    uint64_t (*answer)(void *context);            /* of the last run; NULL if it computes another */
    void *context;
    uint64_t bytes; /* of one repeat, if not the race's */
};

struct race {
    const char *title;
    uint64_t bytes; /* of one repeat */
    clockid_t clock;
    struct contender contenders[MAX_CONTENDERS]; /* ours, and then its peers */
};

/*
 * Prints each contender's median rate and spread, and the ratio of ours to the fastest peer.
 * Returns that peer's index, or 0 if none is present. Exits if the answers differ.
 */
size_t run_race(const struct race *race);

void not_measured(const char *what, const char *why);

/* Exits with the error if `result` is negative. */
void must(int result, const struct error *error);

/* The same for a call of libcrcfs. */
void must_succeed(int result);

/* With its GPU started, unless it is the CPU's or there is none. */
struct crcfs_engine *open_engine(unsigned kind, unsigned threads);

/* Why there is no GPU; or NULL if there is one. */
const char *missing_gpu(void);

/* A function of a library in $PEERS or the system's. If absent: NULL, and how to install it. */
void *peer_function(const char *library, const char *symbol, const char *package);

void bench_cpu(void);
void bench_sum(void);
void bench_gpu(void);
void bench_engines(void);
