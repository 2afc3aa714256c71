/*
 * What the repair job asks its tool, which alone opens the copies.
 *
 * Every question has "copy", a number, and "path". A flag says what is wanted:
 *
 *   (none)       the file's bytes at "offset". With "found", the path came from a search
 *   "directory"  a struct ownership; "found" as above
 *   "identity"   a struct identity of the file
 *   "find"       the path of a file that matches the struct probe given
 *   "likely"     paths of files that may be damaged copies, given probes of other segments
 *   "count"      a uint64_t: the files below a directory that are not empty, counted up to "most"
 *   "list"       a struct copied_child: the directory's "first", or else its next. Only what
 *                holds no regular file is listed, unless "all" is set. No bytes mean the end
 *
 * With "mirror", the copy is that directory instead, read as "uid" and "gid" if they are given.
 *
 * Each path in an answer ends with a NUL. The job checks all bytes itself, whatever it was told.
 */
#pragma once

#include <limits.h>

#include "common/ranges.h"
#include "crc/checksum.h"

#define MAX_PROBES 3
#define MAX_LIKELY 4
#define PATHS_ROOM (64 * KIB)

struct ownership {
    uint32_t mode, uid, gid;
};

struct identity {
    uint64_t device, inode, links;
};

static inline bool identity_equal(struct identity a, struct identity b)
{
    return a.device == b.device && a.inode == b.inode;
}

/* What a file is known by: the sums of one segment, or with a length of TO_THE_END of it all. */
struct probe {
    uint64_t size, offset, length;
    struct checksums sums;
};

static inline struct probe probe_of_segment(uint64_t size, uint64_t offset, uint64_t length,
                                            struct known_sums sums)
{
    struct probe probe = {size, offset, length};

    sums.known &= SUMS_CRC;
    checksums_put_sums(&probe.sums, &sums);
    return probe;
}

struct copied_child {
    struct ownership ownership;
    int64_t mtime_seconds, mtime_nanoseconds;
    char name[NAME_MAX * 4 + 1];
    char target[PATH_MAX]; /* of a symbolic link */
};
