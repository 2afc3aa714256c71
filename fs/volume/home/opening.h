/* Inside fs/volume/home: the home's fields, and the steps of home_open(). */
#pragma once

#include <stdatomic.h>

#include "fs/volume/home/home.h"
#include "fs/volume/home/marker.h"

struct home {
    char *source;
    struct volume_options options;
    struct store store;
    int fd;
    struct inode self;
    int lock_fd, catalog_lock_fd;
    char *catalog_path;
    int catalog_dir_fd;
    struct inode catalog_dir;
    bool scratch;
    bool is_open; /* home_open() has succeeded */
    struct catalog *catalog;
    struct watch *watch; /* NULL for a private copy */
    struct caller owner;

    /* Changes to the two kinds of settings hold the catalog's lock, and so does a look at paths. */
    struct settings settings;
    struct healing_settings healing;
    atomic_uint parity;
    atomic_bool has_sources;
    _Atomic enum heal_mode heal_mode;
    atomic_int failure;
    atomic_bool is_backing_up, has_complained;
};

struct opening {
    struct home *home;
    const struct store *store;
    const char *source;
    const struct volume_options *options;
    struct error *error;
    bool had_home, had_marker, had_catalog;
    bool is_on_read_only_medium;
    struct marker marker;
};

/* These fill the error and return it. `name` is absolute, or relative to the source. */
int opening_fail(struct opening *o, int err, const char *name);
int opening_fail_no_catalog(struct opening *o);

/* opening.c: finds the catalog, or makes it, and fills in all but the first three fields. */
int opening_run(struct home *home, struct error *error);

/* lock.c: take the lock in the home, and the one beside a catalog that is elsewhere. */
int opening_lock_volume(struct opening *o);
int opening_lock_catalog(struct opening *o);
void home_unlock(struct home *home);

/* identity.c: checks that the catalog is this volume's, or makes it so, and stores the settings. */
int opening_establish(struct opening *o, struct catalog *catalog, struct settings *settings);

/* rewind.c: before any commit. Fails if the catalog `is_own` to this tree, and has lost some. */
int opening_hear_witness(struct opening *o, bool is_own);

/* backup_dir.c: for a copy of a volume, which has no claim on the original's directory. */
int home_disown_backups(struct home *home, struct error *error);

/* settings.c */
void settings_apply(struct settings *settings, const struct setting_changes *changes);
void home_load_healing(struct home *home);

/* watch.c: from when the catalog is open until it is closed. */
void watch_open(struct home *home);
void watch_close(struct watch *watch);
