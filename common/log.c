#include "common/log.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <syslog.h>

#include "common/text.h"

static atomic_bool use_syslog, errors_only;

static void PRINTF_LIKE(2, 0) log_line(int priority, const char *format, va_list args)
{
    if (errors_only && priority != LOG_ERR)
        return;
    if (use_syslog) {
        vsyslog(priority, format, args);
        return;
    }
    flockfile(stderr);
    fprintf(stderr, "%s: ", program_invocation_short_name);
    vfprintf(stderr, format, args);
    fputc('\n', stderr);
    funlockfile(stderr);
}

void log_error(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    log_line(LOG_ERR, format, args);
    va_end(args);
}

void log_notice(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    log_line(LOG_NOTICE, format, args);
    va_end(args);
}

void log_to_syslog(void)
{
    openlog(program_invocation_short_name, LOG_PID, LOG_DAEMON);
    use_syslog = true;
}

void log_errors_only(void)
{
    errors_only = true;
}

int fail(struct error *error, int code, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    vsnprintf(error->text, sizeof(error->text), format, args);
    va_end(args);
    return code;
}

int fail_with(struct error *error, int code, const char *path)
{
    return fail(error, code, "%s: %s", quoted(path), error_text(code));
}
