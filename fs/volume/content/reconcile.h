/*
 * Bringing a record up to date after a change that crashed or failed, when only the disk can say
 * how far it got.
 *
 * Taking the disk's word would turn damage into the truth: a write that was to replace a rotten
 * segment may never have reached it. So a change over damage says beforehand what it will leave,
 * its *outcome*, and a bad segment gets new sums only if it matches that.
 */
#pragma once

#include "fs/volume/content/handle.h"

#define OUTCOME_SUM SUM_CRC64NVME

struct outcome {
    uint64_t size;
    struct range zeros; /* bytes; the segments that lie wholly in it */
    size_t count;
    struct foreseen {
        uint64_t index, sum;
    } segments[HANDLE_MAX_IO / SEGMENT_SIZE_MIN + 2];
};

/* As an intent keeps it: the size, the two ends of the zeros, and each index and sum, in hex. */
char *outcome_encode(const struct outcome *outcome);
void outcome_decode(const char *text, struct outcome *outcome);

/*
 * As the file's writer. Sums `range` again, and takes the disk's size if that ends TO_THE_END.
 * What matches `outcome`, which may be NULL, is taken. What else is on the disk is taken only if
 * the range was `in_flight`, and there only where nothing is known to be bad.
 */
int reconcile(struct handle *handle, struct range range, const struct outcome *outcome,
              bool in_flight);
