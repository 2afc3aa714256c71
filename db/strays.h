/*
 * The files that one of two volumes has and the other does not, by path. They are kept in temporary
 * tables on the disk, indexed by content, in a catalog that no other thread uses.
 */
#pragma once

#include "db/rows.h"

enum side {
    SIDE_A,
    SIDE_B
};

/* Makes the tables. Call it once, before the others. */
int strays_begin(struct catalog *catalog);

/* A file with no known sum matches no other. */
int strays_add(struct catalog *catalog, enum side side, const char *path, uint64_t size,
               const struct known_sums *sums);

/* Visits each pair with the same content, and then the rest, with NULL for the side they lack. */
typedef int stray_visitor(void *context, const char *in_a, const char *in_b);
int strays_match(struct catalog *catalog, stray_visitor *visit, void *context);
