/* The marker file: two lines, `id=HEX` and `catalog=PATH`. A relative PATH starts at the home. */
#pragma once

#include "fs/volume/store.h"

#define HOME_NAME ".crcfs"
#define MARKER_NAME "volume"
#define MARKER_PATH HOME_NAME "/" MARKER_NAME
#define DEFAULT_CATALOG "catalog.db"

struct marker {
    char id[VOLUME_ID_LENGTH + 1];
    char catalog[PATH_MAX];
};

/* -EBADMSG if it is not in that form. */
int marker_read(int dir_fd, const char *path, struct marker *marker);

/* Replaces the marker in `home_fd`, atomically and durably. */
int marker_write(int home_fd, const struct marker *marker);

/* Something that a copy of the marker would not share. */
int marker_identity(const struct store *store, struct hint *identity);
