/* Inside fs/volume: one call of home_open(), and its steps that have files of their own. */
#pragma once

#include "fs/volume/home/home.h"
#include "fs/volume/home/marker.h"

struct opening {
    struct home *home;
    const struct store *store;
    const char *source;
    const struct volume_options *options;
    struct error *error;
    bool had_home, had_marker, had_catalog;
    struct marker marker;
};

/* These fill the error and return it. `name` is absolute, or relative to the source. */
int opening_fail(struct opening *o, int err, const char *name);
int opening_fail_no_catalog(struct opening *o);

/* lock.c: take the lock in the home, and the one beside a catalog that is elsewhere. */
int opening_lock_volume(struct opening *o);
int opening_lock_catalog(struct opening *o);
void home_unlock(struct home *home);

/* identity.c: checks that the catalog is this volume's, or makes it so, and stores the settings. */
int opening_establish(struct opening *o, struct catalog *catalog, struct settings *settings);
