/* How the scrubs that are running are getting on, for another job to tell. */
#pragma once

#include "fs/jobs/job.h"

/*
 * A list of those that concern `path`. Each has "started", "files", "bytes" and "bytes_per_second";
 * and, or null where there is no telling, "total_bytes", "percent" and "seconds_left". The total
 * may be "estimated".
 */
json_object *scrubs_in_progress(struct job *job, const char *path);
