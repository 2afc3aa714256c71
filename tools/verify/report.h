/* What crcfs-verify shows of a scrub: the progress bar, the files, and one summary for them all. */
#pragma once

#include "tools/session.h"

struct report {
    bool verbose;
    int64_t started, reading_since;
    json_object *summary; /* of the volumes so far */
};

/* Makes the session's events go to `report`. */
void report_begin(struct report *report, struct session *session);

/* Prints the summary, if any scrub ran. */
void report_end(struct report *report, const struct session *session, int status);
