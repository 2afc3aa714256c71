/* Inside fs/jobs/onlooker: what the tool's side of each job shares. */
#pragma once

#include "fs/jobs/job.h"

#define OWNERS_ONLY "is only for the user who mounted the volume, and for root"

struct onlooker {
    struct job job; /* with no volume */
    const char *mount;
};

/* A regular file that the onlooker may read. */
struct readable {
    const char *path;
    int fd; /* as door_open() gave it */
    struct stat st;
};

/*
 * Visits those at and below the job's paths, in the order of their names, until the job is
 * cancelled. It obeys the request's "exclude". Unless `quiet`, it reports what it cannot reach.
 * It passes over what a scrub does, and returns how many of those the rules ignore.
 *
 * A visitor returns 0, or -ESTALE to have the name opened again, since its file has been replaced.
 */
typedef int readable_visitor(void *context, const struct readable *file);
int64_t onlooker_walk(struct onlooker *onlooker, bool quiet, readable_visitor *visit,
                      void *context);

/* Opens a path of the job, as door_open(). -EISDIR for a directory, and -ENOENT for other kinds. */
int onlooker_open(const struct onlooker *onlooker, const char *path);

/* As job_errno(), for one of the job's own paths. */
void onlooker_failed(struct job *job, const char *path, int err);

/* One of the questions of fs/jobs/owner/door.h. An "error" in the answer is returned as such. */
int onlooker_ask(int fd, unsigned long question, uint64_t offset, json_object **answer);

/* The "state" of an answer. One that is not known here counts as new. */
enum state answered_state(json_object *answer);

void onlooker_scrub(struct onlooker *onlooker);
