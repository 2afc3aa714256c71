/* What the command-line tools share: exit statuses, option values and --version. */
#pragma once

#include "crc/checksum.h"
#include "crc/pipeline.h"

/* Bits of the exit status. */
enum {
    EXIT_FINDINGS = 1,
    EXIT_TROUBLE = 2,
};

/* Prints the message and a pointer to --help, and exits with EXIT_TROUBLE. */
_Noreturn void cli_usage_error(const char *format, ...) PRINTF_LIKE(1, 2);

/* For getopt_long()'s '?', after it has named the option. */
_Noreturn void cli_bad_option(void);

/* Each returns the option's value, or ends in cli_usage_error(). */
uint64_t cli_size(const char *option, const char *text);
uint64_t cli_duration(const char *option, const char *text);
unsigned cli_threads(const char *option, const char *text);
enum engine cli_engine(const char *option, const char *text);

/* Adds to `list`, or ends likewise. */
void cli_checksums(const char *option, const char *text, checksum_set allowed,
                   struct checksum_list *list);

/* These print to standard output, and exit. */
_Noreturn void cli_help(const char *text);
_Noreturn void cli_version(void);

/* Flushes standard output, and adds EXIT_TROUBLE to `status` if any of it was lost. */
int cli_finish(int status);

/* stdio forgets why a write failed, so these keep the first errno for cli_finish(). */
void cli_output_failed(int error);
bool cli_flush(void);
