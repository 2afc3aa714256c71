/*
 * Inside fs/volume/content: the sums of what a mending has written over, for the history.
 *
 * Reading all of a huge file for each healed sector would cost too much. But a CRC is linear, so
 * that of the damaged file follows from the recorded one and those of its bad segments alone.
 */
#pragma once

#include "db/history.h"
#include "fs/volume/content/mend.h"

/* All zeros, before the first segment. */
struct replaced {
    bool begun;
    uint64_t size;
    struct known_sums old, new;   /* of the segments, one after another */
    struct known_sums difference; /* between the whole file's CRCs, as it was and as it should be */
    struct fixity whole;          /* as it was, if that has been read */
};

/* Before the first change to a file whose size is wrong, with no lock held. Reads all of it. */
void replaced_read_whole(struct replaced *r, struct handle *handle);

/* As the file's writer, before the segment is written over. */
void replaced_add(struct replaced *r, struct handle *handle, const struct bad_segment *bad);

/* Of the whole file; or of those segments, if the mending is `partial`. */
struct amendment replaced_amendment(const struct replaced *r, struct file *file, bool partial);
