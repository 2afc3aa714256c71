/*
 * A catalog holds two kinds of thing. Names and sums say what a tree should hold, and are true of
 * any copy of it. *Evidence* is what was seen on one set of disks, and says nothing of another:
 * when files were verified, the latest scrubs, findings, and their history.
 */
#pragma once

#include "db/rows.h"

/* Makes it a record that no scrub has reached. */
static inline void record_forget_scrubs(struct record *record)
{
    record->verified = record->attempted = record->begun = 0;
    record->resume = 0;
}

/* The latest scrub of each path; and all that history.h has. */
int catalog_clear_scrubs(struct catalog *catalog);
int catalog_clear_history(struct catalog *catalog);

/* These add the rows of `from`, as far as they can be read, to those of `to`. */
int catalog_copy_scrubs(struct catalog *from, struct catalog *to);
int catalog_copy_history(struct catalog *from, struct catalog *to);

/* Unlike catalog_close_finding(), this leaves no trace. */
int catalog_drop_finding(struct catalog *catalog, int64_t id);
