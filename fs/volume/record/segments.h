/*
 * The sums of a file's segments. A segment gets them in only three ways:
 *
 *  - it is *learnt* from the disk when it is first read, if the file is still the version that the
 *    record is of;
 *  - it is *written* through the volume, and summed from the writer's bytes;
 *  - it is *summed again* from the disk, after a change to it that crashed or failed.
 *
 * Segments are named by index, and ranges of them exclude their end.
 */
#pragma once

#include "fs/volume/record/file.h"

struct segment {
    struct known_sums sums;
    bool bad; /* it is in the finding */
};

/* Of segments that the file has. */
int file_get_segments(struct file *file, uint64_t first, size_t count, struct segment *segments);

/* A segment is as sought if it is any of these. */
struct sought {
    bool data;       /* known not to be all zeros */
    bool recorded;   /* with any sum */
    sum_set lacking; /* without one of these */
};

/* The first such among the segments [from, to) that the file has. If none, the end of those. */
int file_find_segment(struct file *file, uint64_t from, uint64_t to, struct sought sought,
                      uint64_t *index);

/* The sums of bytes that begin and end with segments, as far as `wanted` are known for all. */
int file_sum_of(struct file *file, struct range range, sum_set wanted, struct known_sums *sums);

/* -ECATALOG if a row of its sums is damaged or lost. A lost row would otherwise pass for a hole. */
int file_audit(struct file *file);

/* ---- Learning ---- */

/* What shows which version of the file was read. */
struct sighting {
    struct stamp recorded; /* the record's, from before the disk was read */
    struct inode inode;    /* from a stat after that */
};

/* The disk's segments have these sums, unless they are bad. Recorded ones have been compared. */
int file_learn(struct file *file, const struct sighting *sighting, uint64_t first, size_t count,
               const struct segment *segments);

/* These segments are a hole on the disk, and none is recorded as data. */
int file_learn_hole(struct file *file, const struct sighting *sighting, uint64_t from, uint64_t to);

/* The XXH3 of all the file's checked bytes, which is kept until they change. */
void file_learn_xxh3(struct file *file, uint64_t value);

/* For a reader that has checked all of the file as it still is: the digests among `sums`. */
void file_learn_digests(struct file *file, const struct checksums *sums);

/* ---- Writing ---- */

/* The sums of a segment's bytes; or of some that were appended to it, after any zeros. */
struct piece {
    struct range range;
    struct known_sums sums;
    bool stays_bad; /* they were appended to bad bytes, and the sums say what it should hold */
};

struct written {
    uint64_t size;      /* of the file, now */
    struct range range; /* the bytes that were changed; all before it are as they were */
    const void *data;   /* those bytes; or NULL if the segments that lie wholly there are zeros */
    const struct piece *pieces;
    size_t count;
    struct pipeline *pipeline; /* for the digests; it outlasts the record */
};

/* Takes what was overwritten or cut off out of the finding, so that must be durable by now. */
int file_written(struct file *file, const struct written *written);

/* A file that has been filled in order gets its digests. */
void file_writer_is_done(struct file *file);

/* ---- Summing again: these three in turn, for a writer ---- */

/* Why the disk's bytes may be believed. */
enum warrant {
    WARRANT_NONE,
    WARRANT_IN_FLIGHT, /* a change may have touched them; but those known to be bad stay so */
    WARRANT_OWN,       /* they are what the change was to leave */
};

int file_resum_size(struct file *file, uint64_t size, enum warrant warrant);

/* One segment has `sums`, which are unknown if it cannot be read; or, for NULL, a run is zeros. */
int file_resum(struct file *file, uint64_t from, uint64_t to, const struct known_sums *sums,
               enum warrant warrant);
int file_resum_end(struct file *file);

/* For recovery: it is out of reach, and its sums may be wrong. They go, unless it has a finding. */
int file_resum_failed(struct file *file);
