/* crcfs-verify: the scrub. */
#include <getopt.h>
#include <unistd.h>

#include "tools/verify/report.h"

static const char help[] =
    "Usage: crcfs-verify [OPTION...] PATH...\n"
    "Read the files under each PATH from the disk, and check them against the catalog. PATH may "
    "be\n"
    "anywhere in a volume, mounted or not. Files that have no sums yet are recorded.\n"
    "\n"
    "      --init            create the catalog, if the directory PATH is in no volume\n"
    "      --segment SIZE    with --init: a power of two, 4K to 1M (default 64K)\n"
    "      --sums A:B        with --init: from crc32 (always on), crc32c (default), crc64nvme\n"
    "      --compare         with --init: also keep and check XXH3, and time each hash\n"
    "      --db PATH         the catalog, if it is not where the volume says\n"
    "      --read-only       write nothing: for snapshots, backups and read-only media\n"
    "      --cached          allow the page cache\n"
    "      --engine ENGINE   auto, cpu or gpu\n"
    "  -j N                  readers and checksum workers\n"
    "      --json            JSON Lines\n"
    "  -q, --quiet           print nothing when all is well\n"
    "  -v, --verbose         print a line for every file\n"
    "      --help, --version\n"
    "\n"
    "Exit status: 0 clean, 1 open findings, 2 could not check what was asked, 3 both.\n";

enum {
    INIT = 256,
    SEGMENT,
    SUMS,
    COMPARE,
    DB,
    READ_ONLY,
    CACHED,
    ENGINE,
    JSON
};

static const struct option longs[] = {
    {"init", no_argument, NULL, INIT},       {"segment", required_argument, NULL, SEGMENT},
    {"sums", required_argument, NULL, SUMS}, {"compare", no_argument, NULL, COMPARE},
    {"db", required_argument, NULL, DB},     {"read-only", no_argument, NULL, READ_ONLY},
    {"cached", no_argument, NULL, CACHED},   {"engine", required_argument, NULL, ENGINE},
    {"json", no_argument, NULL, JSON},       {"quiet", no_argument, NULL, 'q'},
    {"verbose", no_argument, NULL, 'v'},     {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'V'},     {0},
};

static void take_option(int option, struct session *session, struct report *report)
{
    struct volume_options *volume = &session->options;
    struct error error;

    switch (option) {
    case INIT:
        volume->create = true;
        break;
    case SEGMENT:
        if (parse_segment_size(optarg, &volume->segment_size, &error))
            cli_usage_error("--segment: %s", error.text);
        break;
    case SUMS:
        if (parse_sums(optarg, &volume->sums, &error))
            cli_usage_error("--sums: %s", error.text);
        break;
    case COMPARE:
        volume->compare = CHOICE_ON;
        break;
    case DB:
        volume->db = optarg;
        break;
    case READ_ONLY:
        volume->access = ACCESS_SCRATCH;
        break;
    case CACHED:
        json_set_bool(session->request, "cached", true);
        break;
    case ENGINE:
        json_set_text(session->request, "engine", engine_name(cli_engine("--engine", optarg)));
        break;
    case 'j':
        json_set_int(session->request, "threads", cli_threads("-j", optarg));
        break;
    case JSON:
        session->json = true;
        break;
    case 'q':
    case 'v':
        session->quiet = option == 'q';
        report->verbose = option == 'v';
        break;
    case 'h':
        cli_help(help);
    case 'V':
        cli_version();
    default:
        cli_bad_option();
    }
}

int main(int argc, char **argv)
{
    struct session session = session_new("scrub");
    const struct volume_options *volume = &session.options;
    struct report report = {0};

    for (int option; (option = getopt_long(argc, argv, "j:qvhV", longs, NULL)) != -1;)
        take_option(option, &session, &report);
    if (optind == argc)
        cli_usage_error("needs a PATH to check");
    if (!volume->create && (volume->segment_size || volume->sums || volume->compare))
        cli_usage_error("--segment, --sums and --compare go with --init");
    if (volume->create && volume->access == ACCESS_SCRATCH)
        cli_usage_error("--init has to write, so it cannot go with --read-only");

    if (session.quiet)
        log_errors_only();
    json_set_bool(session.request, "verbose", report.verbose);
    json_set_bool(session.request, "progress", !session.quiet && isatty(STDERR_FILENO));
    report_begin(&report, &session);

    int status = session_run(&session, argv + optind, argc - optind);
    report_end(&report, &session, status);
    return cli_finish(status);
}
