/*
 * Damage by disk and by day. An *incident* is one file turning `corrupt` or `unreadable`, however
 * its finding ends. Only counts are kept, so a dying disk takes a row a day, and not one a file.
 */
#pragma once

#include "db/rows.h"

struct incidents {
    int64_t day;        /* since 1970, in UTC */
    const char *disk;   /* its mountpoint, or "" if that is not known */
    const char *device; /* what was mounted there, or "" */
    uint64_t found;
    uint64_t healed; /* of those */
    int64_t latest;  /* seconds */
};

/* Counts one, now. Call it before the finding is stored. */
int catalog_add_incident(struct catalog *catalog, const char *disk, const char *device);

/* One that was found at or after `since` has been healed. */
int catalog_heal_incident(struct catalog *catalog, const char *disk, int64_t since);

/* Visits the rows, oldest first, with the catalog locked. -ECATALOG if it has left any out. */
typedef void incidents_visitor(void *context, const struct incidents *incidents);
int catalog_walk_incidents(struct catalog *catalog, incidents_visitor *visit, void *context);

/* As catalog_clear_history() and catalog_copy_history(), which call them. */
int catalog_clear_incidents(struct catalog *catalog);
int catalog_copy_incidents(struct catalog *from, struct catalog *to);
