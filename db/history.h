/* What has happened to a volume: closed findings, mendings and scrubs. */
#pragma once

#include "crc/fixity.h"
#include "db/rows.h"

/* What a file held before its finding was dealt with, and after. Either may be unknown. */
struct amendment {
    struct fixity before, after;
    bool partial; /* the finding has stayed open, and these are of the mended bytes alone */
};

struct ending {
    const char *path;    /* or NULL, for any of the record's own */
    const char *reason;  /* ignored for STATE_HEALED, which has its source instead */
    bool is_always_told; /* with no finding, it is told as the end of an unverifiable file */
    struct amendment sums;
};

/* Moves the record's finding, if it has one, to the history. */
int catalog_close_finding(struct catalog *catalog, int64_t id, const struct ending *ending);

/* For ranges that were healed, or repaired in a file that is still damaged. */
int catalog_add_history(struct catalog *catalog, int64_t id, const struct finding *finding,
                        const struct ending *ending);

/* Gives the record's latest row the sums that were not yet known when it was added. */
int catalog_complete_history(struct catalog *catalog, int64_t id, const struct fixity *after);

struct closed_finding {
    int64_t serial;
    struct finding finding;
    char *path, *reason;
    int64_t closed;
    int64_t record; /* or 0. The record may have gone, and a later one have its id */
    struct amendment sums;
};

/* Visits the history, oldest first, with no lock held. */
typedef int history_visitor(void *context, const struct closed_finding *closed);
int catalog_walk_history(struct catalog *catalog, history_visitor *visit, void *context);

/* ---- Every scrub ---- */

struct logged_scrub {
    struct scrub_row run;
    char *path;        /* that holds all that it was asked to check */
    bool is_selective; /* it was not asked for every file there */
    bool is_deep;
    uint64_t findings, healed; /* files */
    uint64_t undigested;       /* those of a deep one that had no digest checked */
};

/* Replaces the row with the same start. */
int catalog_log_scrub(struct catalog *catalog, const struct logged_scrub *scrub);

/* Steps `scrub`, at first all zeros, to the next. At the end it owns nothing. */
int catalog_next_logged_scrub(struct catalog *catalog, struct logged_scrub *scrub);
