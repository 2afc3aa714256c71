/*
 * Inside fs/volume/sources: the directory that holds a volume's parity.
 *
 * By default it is in the home. One that is elsewhere has a marker, as a home does, to say whose it
 * is, and is locked while it is written to. Call all of these as home_owner().
 */
#pragma once

#include "fs/volume/home/home.h"

/* Absolute, or relative to home_fd(). The caller frees it. */
char *parity_dir_path(struct home *home);

/*
 * Makes settings->parity_dir, which a user has just given, this volume's, and fills in parity_disk.
 * The path stays as it is, links and all, so that a mount knows it again while its disk is absent.
 */
int parity_dir_claim(struct home *home, struct healing_settings *settings, struct error *error);

/* Fills the error, for a failure to write there, and returns it. */
int parity_dir_fail(struct home *home, int err, struct error *error);

/* Returns a descriptor that holds its lock. It is made again if it has been deleted. */
int parity_dir_enter(struct home *home, struct error *error);
