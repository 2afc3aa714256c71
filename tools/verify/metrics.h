/* A scrub's outcome as a Prometheus text file, for node_exporter's textfile collector. */
#pragma once

#include "common/json.h"
#include "common/log.h"

struct metrics {
    int status;
    double seconds;
    json_object *summary;  /* NULL if no scrub ran */
    json_object *statuses; /* "status" events, by the absolute path that each is about */
};

/* Whether `file` could be written, so that a day's scrub does not end in that surprise. */
int metrics_check(const char *file, struct error *error);

/* Replaces `file` atomically. */
int metrics_write(const char *file, const struct metrics *metrics, struct error *error);
