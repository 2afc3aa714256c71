/*
 * A *mark* is an empty file in the home, which remembers trouble with the catalog for status to
 * tell. It is not a row, since a damaged catalog is the last place to write to.
 */
#pragma once

#include "fs/volume/home/home.h"

enum mark {
    MARK_DAMAGED,       /* until it is restored, or has been read through and found intact */
    MARK_BACKUP_FAILED, /* until a scrub has made one */
};

/* No sum depends on a mark, so one that cannot be changed is no error. */
void home_set_mark(const struct home *home, enum mark mark, bool is_set);
bool home_has_mark(const struct home *home, enum mark mark);

/* Sets MARK_DAMAGED if that is what `err` says. */
void home_note_damage(const struct home *home, int err);

/* For a home that has been given another catalog. */
void marks_clear(int home_fd);
