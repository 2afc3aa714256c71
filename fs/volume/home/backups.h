/*
 * Where a volume's automatic backups are, and which of them are kept.
 *
 * A backup is named SERIES-NUMBER-TIME.db, as in photos-5f3a9c01-000042-20261231T030000Z.db. The
 * series is this tree's alone, so volumes and their copies can share a directory. The number gives
 * the order, since a clock can be wrong.
 *
 * They are needed when the catalog cannot be read. So a note in the home says where the newest is.
 */
#pragma once

#include "common/tempfile.h"
#include "db/backups.h"
#include "fs/volume/home/home.h"

struct backup {
    char path[PATH_MAX];
    int64_t time;   /* seconds */
    bool is_absent; /* it was made, but neither it nor an older one is there now */
};

/* False if none was made. These three need no catalog, and work after a failed home_open(). */
bool home_newest_backup(const struct home *home, struct backup *backup);

/* A clause, such as "put back its newest backup, of TIME, with: crcfs-ctl restore SOURCE PATH". */
struct error home_restore_advice(const struct home *home);

/* error_text(), followed by that advice if the error is the catalog's damage. */
struct error home_explain(const struct home *home, int err);

/* The advice for the unmounted volume at `source`, without opening it. */
struct error volume_restore_advice(const char *source);

/* Whether a file has a name like theirs. */
bool is_named_as_backup(const char *name);

/* ---- Settings ---- */

struct backup_settings home_backup_settings(const struct home *home);

/* Absolute. The caller frees it. */
char *home_backup_dir(const struct home *home);

/*
 * Changes `backups` and `backup_dir`, as far as they are given. Unless it `insists`, a directory
 * that is set already is not looked at: a mount must start while the backups' disk is absent.
 */
int home_configure_backups(struct home *home, const struct setting_changes *changes, bool insists,
                           struct error *error);

/* ---- Making one ---- */

/* False if another thread is at it. Call the rest between these two, as home_owner(). */
bool home_begin_backup(struct home *home);
void home_end_backup(struct home *home);

/* Returns a descriptor, or says why no backup can go there now. */
int backup_dir_open(const struct home *home, struct error *error);

/* Makes `file`, in that directory, the newest backup, and then removes those that are too many. */
int backup_add(const struct home *home, struct tempfile *file);
