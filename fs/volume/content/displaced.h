/*
 * The bytes that healing has written over, in case they were somebody's work after all. A power cut
 * can keep a write and lose its ctime, and what is left is then rot by any test.
 *
 * They go into a *patch*: lines of an offset and the 16 bytes that were there, in hex, which
 * `xxd -r` puts back. Each version of a file has a directory of them in the home, and each finding
 * its own patch, since the rot of one day must not come back with the edit of another.
 */
#pragma once

#include "fs/volume/content/handle.h"
#include "fs/volume/home/marker.h"

#define DISPLACED_NAME "displaced" /* in the home */

struct patch {
    struct content *content;
    struct file *file;
    int64_t found; /* when its finding was first seen */
};

/* Adds where `found` differs from `right`, durably. One at a time for a record. */
int displaced_keep(const struct patch *patch, struct range range, const uint8_t *found,
                   const uint8_t *right);

/* -ENOSPC unless a patch could take so many bytes. */
int displaced_admit(struct content *content, uint64_t bytes);

/* The directory of the patches that fit the file, or NULL if none does. The caller frees it. */
char *displaced_path(struct content *content, struct file *file);

/* Deletes old patches. But a file with a finding may be half healed, so then it deletes none. */
void displaced_expire(struct content *content);
