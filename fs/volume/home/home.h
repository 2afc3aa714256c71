/*
 * Inside fs/volume: the home, SOURCE/.crcfs. It has the marker that says which catalog is the
 * volume's and where it is, and the lock that makes one process the owner.
 */
#pragma once

#include "fs/volume/store/store.h"
#include "fs/volume/volume.h"

struct home {
    int fd;
    struct inode self;
    int lock_fd, catalog_lock_fd;
    char *catalog_path;
    int catalog_dir_fd;
    struct inode catalog_dir;
    bool scratch;
};

/* Takes the lock, and opens or creates the catalog. Fills `settings`, with the options applied. */
int home_open(struct home *home, const struct store *store, const char *source,
              const struct volume_options *options, struct catalog **catalog,
              struct settings *settings, struct error *error);

/* Releases the locks. It follows home_open(), even after an error. */
void home_close(struct home *home);

/* Whether this is the home's own directory. */
bool home_is(const struct home *home, const struct inode *inode);

/* False once the volume has been deleted, or its disk has gone. */
bool home_is_present(const struct home *home, const struct store *store);
