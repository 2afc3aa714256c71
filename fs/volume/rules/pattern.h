/*
 * Inside fs/volume/rules: a pattern, as in .gitignore.
 *
 * It is a list of globs, one for each name of a path, in which "**" stands for any number of names.
 * What matches a directory matches all that is below it. Accents match in either Unicode form.
 */
#pragma once

#include "common/log.h"

/* A path or a pattern, cut at its slashes. */
struct parts {
    char **items;
    size_t count;
};

#define AUTO_PARTS __attribute__((cleanup(parts_clear)))
struct parts parts_of(const char *path);
void parts_clear(struct parts *parts);

struct pattern {
    struct parts globs; /* the caller clears them */
    bool only_directories;
};

int pattern_parse(const char *text, struct pattern *pattern, struct error *error);

enum fit {
    FITS_NOTHING,
    FITS_BELOW, /* not the path, though it may fit something that is below it */
    FITS_ALL,
};

enum fit pattern_fit(const struct pattern *pattern, const struct parts *path, bool is_dir);

/* Whether it matches by one name, wherever that is. */
bool pattern_is_one_name(const struct pattern *pattern);
