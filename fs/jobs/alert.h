/*
 * Tells a program of new findings: one run at a time, with no shell and a time limit, and the
 * findings as JSON Lines on its standard input. Those that come close together share a run.
 */
#pragma once

#include "common/json.h"
#include "common/log.h"

struct alerter;

/* The program's absolute path, found as a shell would find it. The caller frees it. */
int alert_find_program(const char *name, char **path, struct error *error);

/* `program` must outlive it. `timeout` is in seconds, or 0 for the default. */
struct alerter *alerter_open(const char *program, uint64_t timeout);

/* Never waits for the program, and may be called by any thread. */
void alerter_add(struct alerter *alerter, json_object *event);

/* Waits until all has been told. False if any run failed, which has been logged. */
bool alerter_close(struct alerter *alerter);
