/*
 * The regular files under a job's paths, one at a time, as the disk lists them. Not thread-safe.
 *
 * The request narrows them: "exclude" is a list of {"glob": ...}, and "findings" asks for the
 * files that have one. What the rules ignore is left out, unless it has a finding; with "verbose",
 * each such file or directory gets a "file" event.
 */
#pragma once

#include "fs/jobs/job.h"
#include "fs/jobs/part.h"

struct walker;

struct found_file {
    struct place place;
    char *path;
    bool dir_moved; /* a directory above it was renamed outside the mount */
    struct part part;
};

/* A `counting` walker only looks: it leaves the catalog alone, and reports no errors. */
struct walker *walker_open(struct job *job, bool counting);
void walker_close(struct walker *walker);

/* False at the end. The caller clears what is found. */
bool walker_next(struct walker *walker, struct found_file *found);

/* Whether the directory `fd`, at `path`, is a volume of its own. */
bool is_nested_volume(struct volume *volume, int fd, const char *path);

/* The path of the first volume of its own that has been skipped, or NULL. */
const char *walker_other_volume(const struct walker *walker);

/* How many files and whole directories have been left out for the rules. */
uint64_t walker_ignored(const struct walker *walker);

/* Opens it at its own place, whatever `options` has. -ENOENT if that holds no regular file now. */
int found_file_open(struct job *job, const struct found_file *found, struct open_options options,
                    struct handle **handle);

/* Frees its path, and lets go of its directory. */
void found_file_clear(struct found_file *found);

/* False if there is no regular file at `path`. */
bool found_file_at(struct job *job, const char *path, struct found_file *found);

/* As missing_find(). Call it last, so that records have followed the files that moved. */
void walker_find_missing(struct walker *walker);
