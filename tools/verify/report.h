/* What crcfs-verify shows of a scrub: the progress bar, the files, and one summary for them all. */
#pragma once

#include "fs/jobs/alert.h"
#include "tools/session.h"
#include "tools/verify/shard_output.h"

struct report {
    bool verbose;
    const char *metrics_file; /* or NULL */
    char *alert_program;      /* owned, or NULL */
    uint64_t alert_timeout;
    struct shard_output shard; /* its number is 0 unless this run is a shard */
    bool merged;               /* this run only reports on shards */

    struct alerter *alerter;
    json_object *statuses; /* for the metrics */
    int64_t started, reading_since;
    int64_t mendable;     /* findings that need no backup */
    json_object *summary; /* of the volumes so far */
};

/* Makes the session's events go to `report`. */
void report_begin(struct report *report, struct session *session);

/* Prints the summary, if any scrub ran, and ends the alerts and metrics. Returns the new status. */
int report_end(struct report *report, const struct session *session, int status);
