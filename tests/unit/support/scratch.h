/* A catalog in a temporary directory of its own. */
#pragma once

#include "db/catalog.h"

struct scratch {
    char dir[32];
    int dir_fd;
};

/* These return 0 for success, as a fixture does. The directory is made by the first open. */
int scratch_open(struct scratch *scratch, struct catalog **catalog);

/* Closes the catalog too. Fails if anything else was left in the directory. */
int scratch_remove(struct scratch *scratch, struct catalog *catalog);
