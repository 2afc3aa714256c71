/* crcfs-verify: the scrub. */
#include <getopt.h>
#include <string.h>
#include <unistd.h>

#include "tools/plain.h"
#include "tools/verify/merge.h"

static const char help[] =
    "Usage: crcfs-verify [OPTION...] PATH...\n"
    "Read the files under each PATH from the disk, and check them against the catalog. "
    "PATH may be\n"
    "anywhere in a volume, mounted or not. Files that have no sums yet are recorded.\n"
    "\n"
    "      --init            create the catalog, if the directory PATH is in no volume\n"
    "      --no-scan         with --init: read no file, so that an import can come first\n"
    "      --segment SIZE    with --init: a power of two, 4K to 1M (default 64K)\n"
    "      --sums A:B        with --init: from crc32 (always on), crc32c (default), crc64nvme\n"
    "      --digests A:B     with --init: also keep these: sha256, sha512, sha1, md5\n"
    "      --compare         with --init: also keep and check XXH3, and time each hash\n"
    "      --parity N        with --init: keep N% of parity, up to 50, and heal from it\n"
    "      --parity-dir DIR  with --init: where it is kept (default PATH/.crcfs/parity)\n"
    "      --mirror DIR      with --init: a copy of PATH to heal from\n"
    "      --heal MODE       with --init: auto (default), always or no\n"
    "      --outside MODE    with --init: refuse (default) or adopt\n"
    "      --backups N       with --init: how many backups of the catalog to keep (default 3)\n"
    "      --backup-dir DIR  with --init: where they are kept (default PATH/.crcfs/backups)\n"
    "      --db PATH         the catalog, if it is not where the volume says\n"
    "      --read-only       write nothing: for snapshots, backups and read-only media\n"
    "      --deep            also compute each file's digests again\n"
    "      --max-time TIME   stop after this long; the next such run goes on from there\n"
    "      --max-bytes SIZE  the same, after reading this much\n"
    "      --older-than TIME only files that have not been verified for this long\n"
    "      --rate SIZE       read at most this much a second\n"
    "      --findings        recheck only the files that have findings\n"
    "      --exclude GLOB    skip matching names or paths; may be repeated\n"
    "      --metrics FILE    write a Prometheus text file\n"
    "      --alert PROGRAM   run it on new findings, which it reads as JSON Lines\n"
    "      --alert-timeout TIME  kill it after this long (default 60s)\n"
    "      --manifest FILE   check the plain directory PATH, by default the manifest's own,\n"
    "                        against a manifest or a bag's directory; needs no catalog\n"
    "      --sum SUM[,SUM]   with --manifest: what its sums are, if it does not say\n"
    "      --ignore-missing  with --manifest: say nothing of files that are not there\n"
    "      --unlisted        with --manifest: also report the files that it does not list\n"
    "      --shard K/N       check part K, from 1, of N equal parts of an unmounted volume or a\n"
    "                        snapshot; implies --read-only\n"
    "      --merge           each PATH holds one shard's --json output; report on them as one "
    "scrub\n"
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
    MANIFEST,
    CACHED,
    ENGINE,
    JSON,
    MAX_TIME,
    MAX_BYTES,
    OLDER_THAN,
    RATE,
    FINDINGS,
    EXCLUDE,
    METRICS,
    ALERT,
    ALERT_TIMEOUT,
    SHARD,
    MERGE,
    PARITY,
    PARITY_DIR,
    MIRROR,
    HEAL,
    OUTSIDE,
    DIGESTS,
    DEEP,
    NO_SCAN,
    SUM,
    IGNORE_MISSING,
    UNLISTED,
    BACKUPS,
    BACKUP_DIR,
};

static const struct option longs[] = {
    {"init", no_argument, NULL, INIT},
    {"segment", required_argument, NULL, SEGMENT},
    {"sums", required_argument, NULL, SUMS},
    {"digests", required_argument, NULL, DIGESTS},
    {"no-scan", no_argument, NULL, NO_SCAN},
    {"deep", no_argument, NULL, DEEP},
    {"sum", required_argument, NULL, SUM},
    {"ignore-missing", no_argument, NULL, IGNORE_MISSING},
    {"unlisted", no_argument, NULL, UNLISTED},
    {"compare", no_argument, NULL, COMPARE},
    {"parity", required_argument, NULL, PARITY},
    {"parity-dir", required_argument, NULL, PARITY_DIR},
    {"parity_dir", required_argument, NULL, PARITY_DIR},
    {"mirror", required_argument, NULL, MIRROR},
    {"heal", required_argument, NULL, HEAL},
    {"outside", required_argument, NULL, OUTSIDE},
    {"backups", required_argument, NULL, BACKUPS},
    {"backup-dir", required_argument, NULL, BACKUP_DIR},
    {"backup_dir", required_argument, NULL, BACKUP_DIR},
    {"db", required_argument, NULL, DB},
    {"read-only", no_argument, NULL, READ_ONLY},
    {"manifest", required_argument, NULL, MANIFEST},
    {"cached", no_argument, NULL, CACHED},
    {"engine", required_argument, NULL, ENGINE},
    {"json", no_argument, NULL, JSON},
    {"quiet", no_argument, NULL, 'q'},
    {"max-time", required_argument, NULL, MAX_TIME},
    {"max-bytes", required_argument, NULL, MAX_BYTES},
    {"older-than", required_argument, NULL, OLDER_THAN},
    {"rate", required_argument, NULL, RATE},
    {"findings", no_argument, NULL, FINDINGS},
    {"exclude", required_argument, NULL, EXCLUDE},
    {"metrics", required_argument, NULL, METRICS},
    {"alert", required_argument, NULL, ALERT},
    {"alert-timeout", required_argument, NULL, ALERT_TIMEOUT},
    {"shard", required_argument, NULL, SHARD},
    {"merge", no_argument, NULL, MERGE},
    {"verbose", no_argument, NULL, 'v'},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'V'},
    {0},
};

static const char *name_of(int option)
{
    const struct option *entry = longs;

    while (entry->val != option)
        entry++;
    return entry->name;
}

static const char *setting_of(int option)
{
    return option == PARITY_DIR   ? "parity_dir"
           : option == BACKUP_DIR ? "backup_dir"
                                  : name_of(option);
}

static int64_t limit(const char *option, uint64_t (*parse)(const char *, const char *))
{
    uint64_t value = parse(option, optarg);

    if (!value)
        cli_usage_error("%s: must be more than 0; leave it out for no limit", option);
    return (int64_t)value;
}

static void add_exclusion(json_object *request, char *glob)
{
    for (size_t length = strlen(glob); length && glob[length - 1] == '/';)
        glob[--length] = '\0';
    if (!*glob)
        cli_usage_error("--exclude: needs a name, a path or a glob");
    if (!json_array(request, "exclude"))
        json_object_object_add(request, "exclude", json_object_new_array());

    json_object *item = json_object_new_object();
    json_set_name(item, "glob", strncmp(glob, "./", 2) != 0 ? glob : glob + 1);
    json_object_array_add(json_array(request, "exclude"), item);
}

static void take_shard(json_object *request, struct shard_output *shard)
{
    AUTO_FREE char *number = xstrdup(optarg);
    char *slash = strchr(number, '/');

    if (slash)
        *slash = '\0';
    if (!slash || !parse_number(number, &shard->number) ||
        !parse_number(slash + 1, &shard->count) || !shard_output_is_valid(shard))
        cli_usage_error("--shard: %s is not K/N, such as 3/8, with K from 1 to N and N at most %d",
                        quoted(optarg), MAX_SHARDS);
    json_set_int(request, "shard", (int64_t)shard->number);
    json_set_int(request, "shards", (int64_t)shard->count);
}

/* Those that make a scrub fit to run unattended. */
static void take_schedule_option(int option, json_object *request, struct report *report)
{
    struct error error;

    switch (option) {
    case MAX_TIME:
        json_set_int(request, "max_time", limit("--max-time", cli_duration));
        break;
    case MAX_BYTES:
        json_set_int(request, "max_bytes", limit("--max-bytes", cli_size));
        break;
    case RATE:
        json_set_int(request, "rate", limit("--rate", cli_size));
        break;
    case OLDER_THAN:
        json_set_int(request, "older_than", (int64_t)cli_duration("--older-than", optarg));
        break;
    case FINDINGS:
        json_set_bool(request, "findings", true);
        break;
    case EXCLUDE:
        add_exclusion(request, optarg);
        break;
    case METRICS:
        report->metrics_file = optarg;
        break;
    case ALERT:
        free(report->alert_program);
        if (alert_find_program(optarg, &report->alert_program, &error))
            cli_usage_error("--alert: %s", error.text);
        break;
    case ALERT_TIMEOUT:
        report->alert_timeout = cli_duration("--alert-timeout", optarg);
        break;
    default:
        cli_bad_option();
    }
}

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
    case DIGESTS:
    case PARITY:
    case PARITY_DIR:
    case MIRROR:
    case HEAL:
    case OUTSIDE:
    case BACKUPS:
    case BACKUP_DIR:
        if (parse_setting(setting_of(option), optarg, &volume->changes, &error))
            cli_usage_error("--%s: %s", name_of(option), error.text);
        break;
    case COMPARE:
        volume->changes.compare = CHOICE_ON;
        break;
    case DB:
        volume->db = optarg;
        break;
    case SHARD:
        take_shard(session->request, &report->shard);
        __attribute__((fallthrough));
    case READ_ONLY:
        volume->access = ACCESS_SCRATCH;
        json_set_bool(session->request, "read_only", true);
        break;
    case CACHED:
    case DEEP:
    case UNLISTED:
        json_set_bool(session->request, name_of(option), true);
        break;
    case IGNORE_MISSING:
        json_set_bool(session->request, "ignore_missing", true);
        break;
    case SUM:
        listed_take_sums(session, "--sum", optarg);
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
        take_schedule_option(option, session->request, report);
    }
}

#define BIT(option) ((uint64_t)1 << ((option)-INIT))
#define SETTINGS                                                                              \
    (BIT(SEGMENT) | BIT(SUMS) | BIT(DIGESTS) | BIT(COMPARE) | BIT(PARITY) | BIT(PARITY_DIR) | \
     BIT(MIRROR) | BIT(HEAL) | BIT(OUTSIDE) | BIT(BACKUPS) | BIT(BACKUP_DIR))
#define OF_MANIFESTS (BIT(SUM) | BIT(IGNORE_MISSING) | BIT(UNLISTED))

/* The ways to run other than a plain scrub, and the long options that mean something in each. */
static const struct {
    int option;
    uint64_t companions;
} modes[] = {
    {MANIFEST, BIT(JSON) | BIT(READ_ONLY) | BIT(ENGINE) | BIT(CACHED) | OF_MANIFESTS},
    {NO_SCAN, BIT(JSON) | BIT(INIT) | BIT(DB) | SETTINGS},
    {MERGE, BIT(JSON)},
    {SHARD, BIT(JSON) | BIT(READ_ONLY) | BIT(ENGINE) | BIT(DB) | BIT(CACHED) | BIT(RATE) |
                BIT(EXCLUDE) | BIT(DEEP)},
};

static void refuse_misfits(uint64_t given)
{
    for (size_t i = 0; i < ARRAY_SIZE(modes); i++) {
        uint64_t mode = BIT(modes[i].option), misfits = given & ~(mode | modes[i].companions);
        if (given & mode && misfits)
            cli_usage_error("--%s cannot go with --%s", name_of(INIT + __builtin_ctzll(misfits)),
                            name_of(modes[i].option));
    }
    if (given & OF_MANIFESTS && !(given & BIT(MANIFEST)))
        cli_usage_error("--sum, --ignore-missing and --unlisted go with --manifest");
    if (given & BIT(NO_SCAN) && !(given & BIT(INIT)))
        cli_usage_error("--no-scan goes with --init");
}

static int check_manifest(struct session *session, const char *manifest, bool verbose, char **paths)
{
    if (paths[0] && paths[1])
        cli_usage_error("--manifest takes one PATH at most");
    json_set_bool(session->request, "verbose", verbose);

    struct listed listed;
    int status =
        listed_open(&listed, session, manifest, paths[0]) ? check_plain(&listed) : EXIT_TROUBLE;
    json_object_put(session->request);
    return cli_finish(status);
}

static void print_unscanned(struct session *session, json_object *settings)
{
    (void)settings;
    if (!session->quiet)
        printf("%s has its catalog. No file was read: crcfs-ctl import or a scrub records them.\n",
               quoted(session->root));
}

/* Opening the volume does all that is asked, and this job adds the least to that. */
static int init_only(struct session *session, char **paths, int count)
{
    json_set_text(session->request, "job", "set");
    session->print = print_unscanned;
    return cli_finish(session_run(session, paths, count));
}

int main(int argc, char **argv)
{
    struct session session = session_new("scrub");
    const struct volume_options *volume = &session.options;
    const char *manifest = NULL;
    uint64_t given = 0;
    struct report report = {0};

    for (int option; (option = getopt_long(argc, argv, "j:qvhV", longs, NULL)) != -1;) {
        if (option == MANIFEST)
            manifest = optarg;
        else if (option != MERGE && option != NO_SCAN)
            take_option(option, &session, &report);
        given |= option >= INIT ? BIT(option) : 0;
    }
    if (given & BIT(SUM) && given & BIT(INIT)) { /* there it is short for --sums */
        optarg = (char *)json_text(session.request, "sum");
        take_option(SUMS, &session, &report);
        given ^= BIT(SUM);
    }
    refuse_misfits(given);
    if (manifest)
        return check_manifest(&session, manifest, report.verbose, argv + optind);
    if (optind == argc)
        cli_usage_error("needs %s", given & BIT(MERGE) ? "the files that hold the shards' output"
                                                       : "a PATH to check");
    if (!volume->create && (volume->segment_size || changes_any_setting(&volume->changes)))
        cli_usage_error("--segment, --sums, --compare and the other settings go with --init; "
                        "crcfs-ctl set changes them later");
    if (volume->create && volume->access == ACCESS_SCRATCH)
        cli_usage_error("--init has to write, so it cannot go with --read-only");

    if (session.quiet)
        log_errors_only();
    if (given & BIT(NO_SCAN))
        return init_only(&session, argv + optind, argc - optind);
    json_set_bool(session.request, "verbose", report.verbose);
    json_set_bool(session.request, "progress", !session.quiet && isatty(STDERR_FILENO));
    report_begin(&report, &session);

    int status =
        (given & BIT(MERGE) ? merge_shards : session_run)(&session, argv + optind, argc - optind);
    return cli_finish(report_end(&report, &session, status));
}
