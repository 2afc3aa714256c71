/* A set of numbers, kept as sorted ranges that do not touch. All zeros is the empty set. */
#pragma once

#include "common/util.h"

struct range {
    uint64_t start, end; /* `end` is excluded */
};

/* As the end of a range: to the end of the file, whose size may change. Catalogs store it. */
#define TO_THE_END ((uint64_t)INT64_MAX)

struct ranges {
    struct range *items;
    size_t count;
};

/* Frees the ranges, and leaves the empty set. */
void ranges_clear(struct ranges *set);

/* The caller clears the copy. */
struct ranges ranges_copy(const struct ranges *set);

/* Both return whether the set changed. */
bool ranges_add(struct ranges *set, uint64_t start, uint64_t end);
bool ranges_remove(struct ranges *set, uint64_t start, uint64_t end);

/* The first range that ends after `position`, or NULL. */
const struct range *ranges_next(const struct ranges *set, uint64_t position);

/* Whether the set has any number in [start, end). */
bool ranges_overlap(const struct ranges *set, uint64_t start, uint64_t end);

/* To and from JSON, [[start,end],...]. The caller frees the text. */
char *ranges_encode(const struct ranges *set);
struct ranges ranges_decode(const char *text);
