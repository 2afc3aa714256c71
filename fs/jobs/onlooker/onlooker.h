/*
 * Jobs for an onlooker: show, export and the scrub, as far as they change nothing.
 *
 * These run in the onlooker's tool. It walks the tree and opens each file with its user's rights,
 * and asks the daemon about that descriptor. So it is the kernel that decides what an onlooker may
 * know, and what is refused looks as it would to du. The events are those of the owner's jobs.
 */
#pragma once

#include "fs/jobs/job.h"

/* As job_run(). The request's paths are relative to `mount`, a directory. */
int onlooker_run(const char *mount, json_object *request, const struct sink *sink);
