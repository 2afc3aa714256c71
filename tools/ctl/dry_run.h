/* The last word of a command that was given --dry-run. */
#pragma once

#include "tools/session.h"

/* Under --json it goes to standard error, so the last event stays the last line. */
void dry_run_tell(const struct session *session);
