/* A tool's way to a job: runs it wherever the volume's owner is. */
#pragma once

#include "fs/jobs/job.h"
#include "fs/jobs/owner/location.h"

/*
 * Returns the job's result, or a negative errno if it could not run to its end. `options` apply
 * if this process has to open the volume.
 */
int client_run(const struct location *location, const struct volume_options *options,
               json_object *request, const struct sink *sink, struct error *error);
