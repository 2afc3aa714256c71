/* The sums of a multipart upload, as Amazon S3 and its like ask for them. */
#pragma once

#include "fs/jobs/job.h"

/* Only the last part may be smaller. */
#define S3_MIN_PART (5 * MIB)
#define S3_MAX_PART (5 * GIB)
#define S3_MAX_PARTS 10000

/*
 * Emits a "part" event for each part of the file at `path`, and a "multipart", all with `name` for
 * a path. The request has "part_size"; and "etag", for the MD5s, which take a read of the file.
 * Returns -ECANCELED or 0, having told of any other error.
 */
int parts_emit(struct job *job, const char *path, const char *name, const struct fixity *whole);
