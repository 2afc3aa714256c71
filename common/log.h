/* The process's log, and errors that travel to whoever can show them. */
#pragma once

#include "common/errors.h"
#include "common/util.h"

/* Lines go to standard error as "PROGRAM: text", until log_to_syslog(). Any thread may log. */
void log_error(const char *format, ...) PRINTF_LIKE(1, 2);
void log_notice(const char *format, ...) PRINTF_LIKE(1, 2);
void log_to_syslog(void);

/* Drops notices from now on. */
void log_errors_only(void);

/* A sentence for the user: the path or option, the cause, and what to do next. */
struct error {
    char text[2048];
};

/* Fills `error` and returns `code`, a negative errno. */
int fail(struct error *error, int code, const char *format, ...) PRINTF_LIKE(3, 4);

/* The same, with "PATH: " and the error's own text. */
int fail_with(struct error *error, int code, const char *path);
