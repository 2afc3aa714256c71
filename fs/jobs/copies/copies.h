/*
 * Work on copies of catalogs. Most of it needs no volume, and so runs in the tool. Like a job, what
 * takes a sink emits events, a "summary" last, and returns JOB_FINDINGS and JOB_TROUBLE.
 */
#pragma once

#include "fs/jobs/job.h"

/* Events: "damage" with a "message", and "file" for each that is `unverifiable`. */
int check_copy(struct catalog *catalog, const struct sink *sink);

/* The same in silence: 0, -ECATALOG or -ECANCELED. */
int copy_verify(struct catalog *catalog, const struct cancel *cancel);

/* In a backup, those of a volume that was busy would excuse a lost or truncated file. */
int copy_drop_wide_intents(struct catalog *catalog);

/* For a scrub that has found nothing wrong: keeps a backup of the catalog, if one is due. */
void after_clean_scrub(struct job *job, bool complete);

struct diff_side {
    struct catalog *catalog;
    const char *path; /* inside its volume */
    const char *label;
};

/*
 * Events: "diff", with a "result" and a path below the sides' own. A moved file also has "to", and
 * one that differs by an open finding "state_a" or "state_b". `verbose` adds those that are `same`.
 */
int diff_copies(const struct diff_side sides[static 2], bool verbose, const struct sink *sink);
