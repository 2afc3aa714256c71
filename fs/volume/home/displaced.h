/*
 * The bytes that healing has written over, in case they were somebody's work after all. A power cut
 * can keep a write and lose its ctime, and what is left is then rot by any test.
 *
 * Each record has a *patch* in the home: lines of an offset and the 16 bytes that were there, in
 * hex, which `xxd -r` puts back. It is only ever added to, so the latest bytes come last.
 */
#pragma once

#include "common/ranges.h"
#include "fs/volume/home/home.h"
#include "fs/volume/home/marker.h"

#define DISPLACED_NAME "displaced" /* their directory */

/* Adds where `found` differs from `right`, durably. One at a time for a record. */
int displaced_keep(struct home *home, int64_t id, struct range range, const uint8_t *found,
                   const uint8_t *right);

/* The patch's path, or NULL if there is none. The caller frees it. */
char *displaced_path(struct home *home, int64_t id);

/* Deletes the patches that have had nothing added for a long time. */
void displaced_expire(struct home *home);
