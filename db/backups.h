/* The settings for automatic backups of the catalog. */
#pragma once

#include "db/rows.h"

#define BACKUPS_DEFAULT 3

/* Paths are absolute, or empty for the default. */
struct backup_settings {
    unsigned count; /* how many are kept */
    char dir[PATH_MAX];
    char disk[PATH_MAX]; /* the mountpoint under which that was when it was set */
};

/* Gives the defaults if none were set, and after an error. */
int catalog_get_backup_settings(struct catalog *catalog, struct backup_settings *settings);
int catalog_put_backup_settings(struct catalog *catalog, const struct backup_settings *settings);
