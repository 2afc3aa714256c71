/* Checking a plain directory against a manifest, with no catalog. */
#pragma once

#include "tools/listed.h"

/*
 * Reads the listed files on several threads, reports them in order, and closes the list. Returns
 * the exit status. The session's request may have "engine", "threads" and "cached".
 */
int check_plain(struct listed *listed);
