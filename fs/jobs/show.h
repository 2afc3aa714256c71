/* The description of a record, for show_job() and for an onlooker. */
#pragma once

#include "fs/jobs/job.h"

/* A new "show" event, with nothing in it that names a file. */
int show_record(struct volume *volume, const struct entry *entry, json_object **event);
