/* A scrub's second look: for names that the catalog has and the disk does not. Not thread-safe. */
#pragma once

#include "fs/jobs/job.h"

struct missing;

/* `skips` says which paths to leave out, and takes `context`. */
typedef bool path_test(const void *context, const char *path);
struct missing *missing_open(struct job *job, path_test *skips, const void *context);
void missing_close(struct missing *missing);

/* A directory has been listed. `digest` is of its names, as catalog_digest_children() makes it. */
void missing_note_listing(struct missing *missing, int64_t record, uint64_t digest);

/*
 * Gives each of those names a `missing` finding, or adopts its removal. But if it looks as though a
 * disk were absent, it adopts none, and reports an error.
 */
void missing_find(struct missing *missing);
