/*
 * Reading directories on the way down a tree. Only the top few levels keep their descriptors while
 * a deeper one is read, so a tree of any depth takes a fixed number of them.
 */
#pragma once

#include <limits.h>

#include "fs/volume/node/node.h"

struct listing;

struct child {
    char name[NAME_MAX * 4 + 1]; /* some stores count NAME_MAX in UTF-16 units */
    mode_t type;                 /* S_IFMT bits, or 0 if only a lookup can tell */
};

/* `up` is the listing in which `dir` was found, or NULL. Close this one before reading on there. */
int listing_open(struct node *dir, struct listing *up, struct listing **out);

/* Returns its `up`. */
struct listing *listing_close(struct listing *listing);

/* These stay the listing's. The descriptor lasts until one below it is opened. */
struct node *listing_dir(const struct listing *listing);
int listing_fd(const struct listing *listing);

/* The next child that is not hidden, "." or "..". Returns 1, 0 at the end, or an error. */
int listing_next(struct listing *listing, struct child *child);
