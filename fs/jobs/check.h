/* Checking one file, for the jobs that act on what they find. */
#pragma once

#include "fs/jobs/job.h"
#include "fs/volume/content/verify.h"

/*
 * Opens it past the cache, however damaged, and adopts no edit: the job is to decide about that.
 * -ENOENT or -EISDIR if `path` is no regular file. `flags` are any further ones of handle_open().
 */
int check_open(struct job *job, const char *path, unsigned flags, struct handle **handle);

/*
 * Whether it seems to have an outside edit that is yet to be adopted. A check would make a finding
 * of that, which then is never adopted; so a job that is to change nothing must not check it.
 */
bool check_would_forestall_adoption(struct job *job, const char *path);

/* Reads it all: checks what has sums, and records what has none. See handle_verify_range(). */
int check_whole(struct job *job, struct handle *handle, slice_visitor *visit, void *context);

/* Both, and makes any digests that it lacks. */
int check_file(struct job *job, const char *path);
