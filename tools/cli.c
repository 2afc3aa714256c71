#include "tools/cli.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "gpu/gpu.h"

void cli_bad_option(void)
{
    fprintf(stderr, "Try '%s --help'.\n", program_invocation_short_name);
    exit(EXIT_TROUBLE);
}

void cli_usage_error(const char *format, ...)
{
    struct error error;
    va_list args;

    va_start(args, format);
    vsnprintf(error.text, sizeof(error.text), format, args);
    va_end(args);
    log_error("%s", error.text);
    cli_bad_option();
}

uint64_t cli_size(const char *option, const char *text)
{
    uint64_t bytes;

    if (!parse_size(text, &bytes))
        cli_usage_error("%s: %s is not a size, such as 4096, 64K or 2G", option, quoted(text));
    return bytes;
}

uint64_t cli_duration(const char *option, const char *text)
{
    uint64_t seconds;

    if (!parse_duration(text, &seconds))
        cli_usage_error("%s: %s is not a duration, such as 90s, 30m, 6h or 7d", option,
                        quoted(text));
    return seconds;
}

unsigned cli_threads(const char *option, const char *text)
{
    uint64_t count;

    if (!parse_number(text, &count) || count < 1 || count > PIPELINE_MAX_THREADS)
        cli_usage_error("%s: %s is not a number from 1 to %d", option, quoted(text),
                        PIPELINE_MAX_THREADS);
    return (unsigned)count;
}

void cli_checksums(const char *option, const char *text, checksum_set allowed,
                   struct checksum_list *list)
{
    if (!checksum_list_parse(list, text, allowed))
        cli_usage_error("%s: %s is not a list from %s", option, quoted(text),
                        checksum_names(allowed, ", ").text);
}

enum engine cli_engine(const char *option, const char *text)
{
    enum engine engine;

    if (!engine_find(text, &engine))
        cli_usage_error("%s: %s is not auto, cpu or gpu", option, quoted(text));
    return engine;
}

void cli_help(const char *text)
{
    fputs(text, stdout);
    exit(cli_finish(0));
}

void cli_version(void)
{
    printf("%s " CRCFS_VERSION "\nCPU kernel: %s\nGPU: %s\n", program_invocation_short_name,
           crc_kernel_name(), gpu_build_description());
    exit(cli_finish(0));
}

static _Atomic int output_error;

void cli_output_failed(int error)
{
    atomic_compare_exchange_strong(&output_error, &(int){0}, error);
}

bool cli_flush(void)
{
    if (fflush(stdout) != 0)
        cli_output_failed(errno);
    return !ferror(stdout);
}

int cli_finish(int status)
{
    if (cli_flush())
        return status;
    log_error("standard output: %s", output_error == ECANCELED ? "stopped before all of it was read"
                                     : output_error            ? strerror(output_error)
                                                               : "not all of it could be written");
    return status | EXIT_TROUBLE;
}
