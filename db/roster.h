/*
 * A list of files in the order of their paths' bytes. It is a temporary database of its own, on the
 * disk, so it takes a fixed amount of memory and vanishes with the process. Not thread-safe.
 */
#pragma once

#include "common/util.h"

struct roster;

struct roster_item {
    char *path; /* owned */
    unsigned flags;
    uint64_t size, cost;
};

/* Close it even if it fails to open. Here and below, a result is 0 or a negative errno. */
int roster_open(struct roster **out);
void roster_close(struct roster *roster);

/* The first leaves a path that is there as it is, and the second replaces it. */
int roster_add(struct roster *roster, const struct roster_item *item);
int roster_update(struct roster *roster, const struct roster_item *item);

/* Steps `item`, at first all zeros, to the next. At the end, -ENOENT, it is all zeros again. */
int roster_next(struct roster *roster, struct roster_item *item);

/* Notes an inode, and says whether that is for the first time. */
int roster_meet(struct roster *roster, uint64_t device, uint64_t inode, bool *first);
