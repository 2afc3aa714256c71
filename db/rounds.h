/*
 * The catalog cannot know of a file that was put on the disk outside the mount. A *round* is a
 * scrub's walk past every file of a directory, after which it does know how many it lacks.
 */
#pragma once

#include "db/rows.h"

struct round {
    int64_t started;    /* seconds */
    int64_t unrecorded; /* files that its budget left without a record, or ROUND_FAILED */
};

/* The scrub met errors, so it cannot say. */
#define ROUND_FAILED (-1)

/* The latest, by a path relative to the volume. -ENOENT if there has been none from there. */
int catalog_get_round(struct catalog *catalog, const char *path, struct round *round);

/* It takes the place of the earlier rounds of the directories below. */
int catalog_put_round(struct catalog *catalog, const char *path, const struct round *round);

/* Gives `round` the worst `unrecorded` of itself and of the rounds below `path`. */
int catalog_add_rounds_below(struct catalog *catalog, const char *path, struct round *round);

/* Whether a scrub below `path` began after `since`, in microseconds, and has not ended. */
bool catalog_has_unended_scrub(struct catalog *catalog, const char *path, int64_t since);

/* For when the catalog may lack files that it did not then. */
int catalog_clear_rounds(struct catalog *catalog);
