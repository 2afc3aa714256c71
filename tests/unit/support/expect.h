/* cmocka with the headers that it needs, and batches to test a pipeline with. */
#pragma once

#include <setjmp.h>

#include "crc/pipeline.h"
#include "tests/unit/support/random.h"

/* Both common/log.h and cmocka have a fail(); the tests use ours. */
#include <cmocka.h>
#undef fail

/* Opens a pipeline, or fails the test. */
struct pipeline *must_open(enum engine engine, unsigned threads, const struct lane_driver *gpu);

/* Runs a batch from any thread, and returns whether each span got what sums_compute() gives. */
bool run_is_right(struct pipeline *pipeline, sum_set set, struct span *spans, size_t count);

/* A buffer from the pipeline, full of random bytes. */
char *random_buffer(struct pipeline *pipeline, uint64_t seed);

/*
 * Has `callers` threads run `rounds` random batches each, from the pipeline's buffers and from the
 * heap, and fails the test on a wrong sum. Returns the bytes that were run.
 */
uint64_t run_random_batches(struct pipeline *pipeline, unsigned callers, unsigned rounds);

/* Diverts standard error. capture_end() returns what was written, which the caller frees. */
void capture_begin(void);
char *capture_end(void);

/* Loads the stand-in for CUDA's driver from beside `program`. dlopen() then finds it by name. */
bool load_stand_in(char *program);
