/* A count of the files that the catalog has under a path, by what is known of each. */
#pragma once

#include "fs/jobs/job.h"

struct census {
    uint64_t recorded, findings, unverifiable;
    int64_t longest_wait; /* seconds */
};

/* Adds the figures to a "status" event, and returns those that the job itself acts on. */
int census_take(struct job *job, const char *path, json_object *event, struct census *census);
