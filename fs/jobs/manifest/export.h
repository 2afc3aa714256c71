/* The events of an export, whoever finds its files: export_job(), or an onlooker's tool. */
#pragma once

#include "fs/jobs/job.h"

struct exporting {
    struct job *job;
    checksum_set kept; /* by the volume */
    uint64_t files, unsummed, incomplete;
    bool has_ignored;
};

/* Before the first file, once `kept` is known. */
void export_announce(const struct exporting *e);

/* Emits a file's events, or counts it as left out. Returns -ECANCELED or 0. */
int export_file(struct exporting *e, const char *path, const struct file_status *status);

/* Says what the manifest lacks. `err` is what ended the search for files early, or 0. */
void export_conclude(const struct exporting *e, int err);
