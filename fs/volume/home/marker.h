/* The marker file: two lines, `id=HEX` and `catalog=PATH`. A relative PATH starts at the home. */
#pragma once

#include "db/rows.h"
#include "fs/volume/store/store.h"

#define HOME_NAME ".crcfs"
#define MARKER_NAME "volume"
#define MARKER_PATH HOME_NAME "/" MARKER_NAME
#define LOCK_NAME "lock"
#define DEFAULT_CATALOG "catalog.db"
#define DEFAULT_BACKUP_DIR "backups"
#define BACKUP_NOTE "newest-backup" /* has a marker's form */

struct marker {
    char id[VOLUME_ID_LENGTH + 1];
    char catalog[PATH_MAX];
};

/* A catalog inside `source` is named relative to it, so that a copy of the tree has its own. */
struct marker marker_make(const char *id, const char *source, const char *catalog_path);

/* The path that a marker in `source` means by `named`. The caller frees it. */
char *marker_catalog_path(const char *source, const char *named);

/* -EBADMSG if it is not in that form. */
int marker_read(int dir_fd, const char *path, struct marker *marker);

/* Replaces the marker in `home_fd`, atomically and durably. */
int marker_write(int home_fd, const struct marker *marker);
int marker_write_as(int home_fd, const char *name, const struct marker *marker);

/* Something that a copy of the marker would not share. */
int marker_identity(const struct store *store, struct hint *identity);
