/* The open findings under a job's paths, for the jobs that report them. */
#pragma once

#include "fs/jobs/job.h"

/* Steps `name`, at first all zeros, to a name of the record that is under the job's paths. */
int job_included_name(struct job *job, int64_t id, struct entry *name, char **path);

/* Visits each open finding that has a name under the job's paths, with that name. */
typedef void finding_visitor(void *context, const char *path, int64_t id,
                             const struct file_status *status);
void job_each_finding(struct job *job, finding_visitor *visit, void *context);

/* Emits a "file" event for each of those, and adds JOB_FINDINGS to the result if there is one. */
void job_list_findings(struct job *job);
