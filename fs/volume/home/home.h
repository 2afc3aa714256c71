/*
 * The home, SOURCE/.crcfs. It has the marker that says which catalog is the volume's and where it
 * is, and the lock that makes one process the owner. Opening it opens the store and the catalog.
 */
#pragma once

#include "db/timeline.h"
#include "fs/volume/home/options.h"
#include "fs/volume/store/caller.h"
#include "fs/volume/store/store.h"

struct home;

/* -EOWNED if another process owns the volume. home_close() follows, even after an error. */
int home_open(const char *source, const struct volume_options *options, struct home **out,
              struct error *error);
void home_close(struct home *home);

/* These last until home_close(). The settings have the options applied. */
const char *home_source(const struct home *home);
const char *home_catalog_path(const struct home *home);
const struct volume_options *home_options(const struct home *home);
const struct settings *home_settings(const struct home *home);
const struct store *home_store(const struct home *home);
struct catalog *home_catalog(const struct home *home);
int home_fd(const struct home *home);

/*
 * Root follows the paths in another user's catalog as that user, and so makes files that they can
 * use. NULL where the process acts as itself.
 */
const struct caller *home_owner(const struct home *home);

/* ---- Settings. A change is durable when it returns. ---- */

/* Changes `sums`, `digests`, `compare` and `adopt`, as far as they are given. */
int home_change_settings(struct home *home, const struct setting_changes *changes);

struct healing_settings home_healing(const struct home *home);
int home_set_healing(struct home *home, const struct healing_settings *settings);

/* Quicker. The sources are parity and a mirror, and with neither the mode is HEAL_NO. */
unsigned home_parity(const struct home *home);
bool home_has_sources(const struct home *home);
enum heal_mode home_heal_mode(const struct home *home);

/* Puts settings.durable_below in the catalog's open transaction. For one thread at a time. */
int home_save_progress(struct home *home, int64_t durable_below);

/* ---- Its state ---- */

/* Whether the catalog is a private copy, which will be thrown away. */
bool home_is_scratch(const struct home *home);

/* Whether no file may be written: by the options, on a read-only medium, or after a failure. */
bool home_is_read_only(const struct home *home);

/*
 * Sums and files may have parted. The volume takes no more changes, blames no file, and keeps its
 * intents for the next owner to recover by. The first returns `err`, and the second that or 0.
 */
int home_fail(struct home *home, int err, const char *what);
int home_failure(const struct home *home);

/* As catalog_shrink(). Closing the home does it too. Returns whether there is more to do. */
bool home_shrink_catalog(struct home *home, int64_t duration_ns);

/* If `err` is damage in the catalog, logs that with the way out, once. */
void home_complain_of_catalog(struct home *home, int err);

/*
 * Whether the catalog was restored to an earlier state, and no scrub has since found all to be
 * well. A file that is `modified` or `missing` may then only have been changed in between.
 */
bool home_was_rewound(const struct home *home, struct rewind *rewind);
void home_forget_rewind(struct home *home);

/* Between these, `tell` is called, on another thread, if a mover may have taken the catalog. */
void home_start_watching(struct home *home, void (*tell)(void *context), void *context);
void home_stop_watching(struct home *home);

/* Whether this is the home's own directory. */
bool home_is(const struct home *home, const struct inode *inode);

/* Whether `name`, in the directory with this device and number, is one of the catalog's files. */
bool home_has_catalog_file(const struct home *home, dev_t device, ino_t dir, const char *name);

/* The name under which a repair builds the file of a record, beside where it is to go. */
char *home_draft_name(const struct home *home, int64_t id);
bool home_has_draft(const struct home *home, const char *name);

/* -EVANISHED once the volume has been deleted, or its disk has gone. */
int home_check_present(const struct home *home);

/* ---- Asking about a volume without opening it ---- */

/* The address that the owner left in the lock. The caller frees it. */
char *volume_owner(const char *source);

/* Whether `dir`, at `dir_fd`, is the root of a volume. */
bool volume_is_at(int dir_fd, const char *dir);

/* Whether that volume has had an owner where it is now, unlike a copy that was only put there. */
bool volume_was_opened_at(int dir_fd);
