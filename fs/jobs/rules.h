/* The job that replaces and tells a volume's rules. */
#pragma once

#include "fs/jobs/job.h"

void rules_job(struct job *job);

/*
 * For `show`. If a rule matches `path`, adds it as "rule", with its "line", "action" and "pattern",
 * and whether it is "in_force": a finding or another name may make the file's `action` stricter.
 */
void add_rule(json_object *event, struct volume *volume, const char *path, enum action action);

/* Whether an ignored regular file is at `path`; and all that `show` says of one. */
bool is_ignored_file(struct job *job, const char *path);
json_object *ignored_event(struct job *job, const char *path);
