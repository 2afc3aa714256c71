/* Making a BagIt 1.0 bag. It is one only once bagit.txt, which comes last, is there. */
#pragma once

#include "fs/jobs/job.h"

struct bag_writer;

/* `dest` must be absent, or an empty directory. NULL, having said why, on failure. */
struct bag_writer *bag_writer_open(const char *source, const char *dest);

/* Removes all that it has made, unless that has been finished. */
void bag_writer_close(struct bag_writer *writer);

/*
 * In turn, these give it the source's directories; what each question of bag_job() has; and its tag
 * files. They say why if they fail.
 */
int bag_writer_begin(struct bag_writer *writer, const struct cancel *cancel);
int bag_writer_take(struct bag_writer *writer, const struct question *question);
int bag_writer_finish(struct bag_writer *writer);

/* A "bagged" event, for one that has been finished. */
json_object *bag_writer_event(const struct bag_writer *writer);
