/* The job that replaces and tells a volume's rules. */
#pragma once

#include "fs/jobs/job.h"

void rules_job(struct job *job);

/* With its "line", "action" and "pattern". */
json_object *rule_json(struct rule rule);
