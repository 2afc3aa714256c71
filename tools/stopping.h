/* How a tool is told to stop: by SIGINT, SIGTERM or SIGHUP, or because nobody reads its output. */
#pragma once

#include <stdbool.h>

/* Replaces `stdout` and `stderr`, so call it before those are stored. Later calls do nothing. */
void stopping_guard_output(void);

/* From now on the first such signal only asks, and a second ends the process. */
void stopping_catch_signals(void);

/* Any thread may call these. */
void stopping_ask(void);
bool stopping_is_asked(void);
