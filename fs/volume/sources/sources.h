/*
 * Where a bad segment's true bytes may be had: from parity, from the mirror or another copy, from
 * both together, or by flipping one bit.
 *
 * A source only offers bytes. They count if the segment has recorded sums and all of them match. So
 * a source that is stale, torn, rotten or another file's can fail to help, but can do no harm.
 *
 * Hold no lock of a file's for any of these: they may wait for other disks.
 */
#pragma once

#include "fs/volume/record/segments.h"
#include "fs/volume/sources/erasure.h"
#include "fs/volume/store/disk.h"

/* How long the mirror may be silent. A read may have to wait for a disk to spin up. */
#define MIRROR_PATIENCE (12 * NS_PER_S)

struct sources;

struct sources *sources_open(struct home *home);
void sources_close(struct sources *sources);

/*
 * Checks and stores the settings that are given. A directory that is the same as before is looked
 * at again only if the user `insists`, so that a mount does not depend on its disk. On
 * success `error` is empty, or has a warning.
 */
int sources_configure(struct sources *sources, const struct setting_changes *changes, bool insists,
                      struct error *error);

/* False if the mirror hangs, keeps us out, or is the volume itself. It waits as long as a read. */
bool sources_mirror_answers(struct sources *sources);

/* A segment that is to be put right. */
struct bad_segment {
    uint64_t offset;
    uint32_t length;
    struct known_sums sums;
};

/* Whether `data` matches every sum of the segment's, of which there must be one. */
bool segment_matches(const struct bad_segment *bad, const void *data);

enum origin {
    FROM_PARITY = 1,
    FROM_MIRROR = 2,
    FROM_COPY = 4,
    FROM_BIT = 8,    /* one was flipped */
    FROM_ZEROS = 16, /* its sums say that it is all zeros */
    FROM_RETRY = 32, /* the disk gave it after all */
};

/* As in "parity+mirror". */
struct short_text origins_text(unsigned origins);

/* A search for the segments of one file. The user fills in what it has, and zeros for the rest. */
struct search {
    struct sources *sources;
    int64_t id;
    struct backing *own; /* NULL if the file is missing */
    const struct source *copies;
    size_t copy_count;

    /* Of all that it has found. */
    unsigned origins;
    uint64_t corrected_bits;
};

/* Leaves the true bytes in `buffer`, which suits O_DIRECT, or returns -EDAMAGE. */
int search_segment(struct search *search, const struct bad_segment *bad, uint8_t *buffer);
