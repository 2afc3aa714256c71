/*
 * Putting a copy of a catalog where a tree will find it. The tree's own catalog may be gone or
 * unreadable, so this opens no volume; it takes the volume's lock, and works on the files.
 */
#pragma once

#include "common/tempfile.h"
#include "fs/volume/home/marker.h"

struct install {
    char *root; /* absolute */
    char *catalog_path;
    int root_fd, home_fd, lock_fd, catalog_lock_fd;
    int dir_fd; /* the catalog's directory, where its replacement must be made */
    bool made_home, has_marker;
    bool followed_marker; /* to a catalog outside the tree */
    struct marker marker;
};

/*
 * The catalog is to go to `db`, or if that is NULL where the marker says; with `at_home`, into the
 * tree itself whatever the marker says. install_end() follows, even after an error.
 */
int install_begin(struct install *install, const char *root, const char *db, bool at_home,
                  struct error *error);

/* Fails unless the tree is the volume of `catalog`, or looks like a copy of it. */
int install_check(const struct install *install, struct catalog *catalog, struct error *error);

/*
 * Puts `draft`, a file in dir_fd, in place. A crash leaves the old catalog or the new, and never a
 * mix. The catalog that was there is kept under the name `kept`, which the caller frees, if `keep`
 * or if it may be another volume's. So is one that has been used, but only until the next such.
 */
int install_finish(struct install *install, struct tempfile *draft, const char *id, bool keep,
                   char **kept, struct error *error);
void install_end(struct install *install);
