/* From a request to the job that it names. */
#pragma once

#include "fs/jobs/job.h"

struct job_kind {
    const char *name;
    void (*run)(struct job *job);
    enum catalog_access access; /* that it needs when it runs unmounted */
    bool is_long;
    bool takes_priority; /* of its tool; only a job with a pipeline of its own may */

    /* For owner/confine.h. The last two are of paths that are relative to the job's own. */
    bool works_on_part;
    bool (*decides)(json_object *request); /* to change files, sums or settings; NULL if never */
    bool has_relative_events, has_relative_questions;
};

/* NULL if there is no such job, or `name` is NULL. */
const struct job_kind *job_find(const char *name);

/* Returns once what the job changed is durable. */
int job_run(struct volume *volume, const char *mountpoint, json_object *request,
            const struct sink *sink);
