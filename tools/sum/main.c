/* crcfs-sum: the sums of any files, from libcrcfs. */
#include <getopt.h>
#include <string.h>

#include "gpu/gpu.h"
#include "tools/cli.h"
#include "tools/sum/check.h"
#include "tools/sum/modes.h"

static const char help[] =
    "Usage: crcfs-sum [OPTION...] FILE...\n"
    "       crcfs-sum -c [OPTION...] MANIFEST...\n"
    "Print the CRC-32, or other sums, of each FILE; or check the files that a manifest or a\n"
    "bag lists. - is standard input.\n"
    "\n"
    "  -a, --sums SUM[,SUM...]  a column for each of crc32, crc32c, crc64nvme, xxh3,\n"
    "                           sha256, sha512, sha1, md5, sha224 and sha384\n"
    "  -r, --recursive          sum the regular files below each directory\n"
    "      --range FIRST-LAST   sum only these bytes, counted from 0 and inclusive, of\n"
    "                           the files that follow; may be repeated\n"
    "      --engine ENGINE      auto (the default), cpu or gpu\n"
    "  -j, --threads N          read and sum with N threads; default, one per core\n"
    "      --base64             spell sums as S3 and GCS do\n"
    "      --tag                print a line for each sum, as SHA256 (FILE) = SUM\n"
    "      --json               print JSON Lines\n"
    "      --compare            print each sum with its rate on the CPU, the GPU and both\n"
    "  -c, --check              check the files that each MANIFEST lists; -a or --sum says\n"
    "                           what its sums are, if it does not\n"
    "      --ignore-missing     with -c: say nothing of files that are not there\n"
    "      --unlisted           with -c: also report the files that it does not list\n"
    "      --quiet              with -c: print nothing for a file that is OK\n"
    "      --status             with -c: print nothing but errors\n"
    "  -h, --help\n"
    "      --version\n"
    "\n"
    "Exit status: 0 if all is well, 1 if a check has failed, 2 for any other trouble, 3 for "
    "both.\n";

enum {
    OPTION_FILE = 1, /* from getopt, since the order of files and ranges matters */
    OPTION_RANGE = 256,
    OPTION_ENGINE,
    OPTION_BASE64,
    OPTION_JSON,
    OPTION_COMPARE,
    OPTION_VERSION,
    OPTION_TAG,
    OPTION_IGNORE_MISSING,
    OPTION_UNLISTED,
    OPTION_QUIET,
    OPTION_STATUS,
    OPTION_STRICT,
};

static const struct option long_options[] = {
    {"sums", required_argument, NULL, 'a'},
    {"sum", required_argument, NULL, 'a'},
    {"tag", no_argument, NULL, OPTION_TAG},
    {"check", no_argument, NULL, 'c'},
    {"ignore-missing", no_argument, NULL, OPTION_IGNORE_MISSING},
    {"unlisted", no_argument, NULL, OPTION_UNLISTED},
    {"quiet", no_argument, NULL, OPTION_QUIET},
    {"status", no_argument, NULL, OPTION_STATUS},
    {"strict", no_argument, NULL, OPTION_STRICT},
    {"recursive", no_argument, NULL, 'r'},
    {"range", required_argument, NULL, OPTION_RANGE},
    {"engine", required_argument, NULL, OPTION_ENGINE},
    {"threads", required_argument, NULL, 'j'},
    {"base64", no_argument, NULL, OPTION_BASE64},
    {"json", no_argument, NULL, OPTION_JSON},
    {"compare", no_argument, NULL, OPTION_COMPARE},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, OPTION_VERSION},
    {NULL},
};

struct options {
    struct format format;
    struct pipeline_config config;
    bool recursive, compare, checks;
    struct check_options check;
    struct input *files;
    size_t file_count;
    struct selection range;
    bool range_is_unused, has_stdin;
};

static void require_range_used(const struct options *options)
{
    if (options->range_is_unused)
        cli_usage_error("--range has no file after it; put it before the files that it is for");
}

static void set_range(struct options *options, const char *text)
{
    require_range_used(options);
    if (!parse_range(text, &options->range.first, &options->range.last))
        cli_usage_error("--range: %s is not FIRST-LAST, such as 0-4095", quoted(text));
    options->range.given = options->range_is_unused = true;
}

static void add_file(struct options *options, char *path)
{
    bool is_stdin = strcmp(path, "-") == 0;

    if (is_stdin && options->has_stdin)
        cli_usage_error("standard input can be read only once; give - once");
    options->has_stdin |= is_stdin;
    options->files[options->file_count++] = (struct input){path, options->range};
    options->range_is_unused = false;
}

static void apply_option(struct options *options, int option)
{
    switch (option) {
    case OPTION_FILE:
        add_file(options, optarg);
        break;
    case 'a':
        cli_checksums("-a", optarg, CHECKSUMS_ALL, &options->format.style.columns);
        break;
    case 'r':
        options->recursive = true;
        break;
    case OPTION_RANGE:
        set_range(options, optarg);
        break;
    case OPTION_ENGINE:
        options->config.engine = cli_engine("--engine", optarg);
        break;
    case 'j':
        options->config.threads = cli_threads("-j", optarg);
        break;
    case OPTION_BASE64:
        options->format.style.base64 = true;
        break;
    case OPTION_JSON:
        options->format.json = true;
        break;
    case OPTION_COMPARE:
        options->compare = true;
        break;
    case OPTION_TAG:
        options->format.style.tag = true;
        break;
    case 'c':
        options->checks = true;
        break;
    case OPTION_IGNORE_MISSING:
        options->check.ignores_missing = true;
        break;
    case OPTION_UNLISTED:
        options->check.finds_unlisted = true;
        break;
    case OPTION_STATUS:
        options->check.silent = true;
        __attribute__((fallthrough));
    case OPTION_QUIET:
        options->check.quiet = true;
        break;
    case OPTION_STRICT: /* as sha256sum has it; here a bad line is always an error */
        break;
    case 'h':
        cli_help(help);
    case OPTION_VERSION:
        cli_version();
    default:
        cli_bad_option();
    }
}

static void refuse_misfits(const struct options *options)
{
    const struct line_style *style = &options->format.style;
    const struct check_options *check = &options->check;

    if (!options->checks && (check->quiet || check->ignores_missing || check->finds_unlisted))
        cli_usage_error("--ignore-missing, --unlisted, --quiet and --status go with -c");
    if (options->checks &&
        (options->recursive || options->compare || options->range.given || style->tag))
        cli_usage_error("-c cannot go with -r, --range, --tag or --compare");
    if (style->tag && (options->format.json || options->compare))
        cli_usage_error("--tag cannot go with --json or --compare");
    if (options->compare && style->columns.set & DIGESTS_ALL)
        cli_usage_error("--compare times the engines, and a digest runs on none of them");
}

static void parse_options(struct options *options, int argc, char **argv)
{
    for (int option; (option = getopt_long(argc, argv, "-a:crj:h", long_options, NULL)) != -1;)
        apply_option(options, option);
    for (int i = optind; i < argc; i++)
        add_file(options, argv[i]);

    if (options->file_count == 0 && options->checks)
        add_file(options, "-");
    if (options->file_count == 0)
        cli_usage_error("no file was given; - is standard input");
    require_range_used(options);
    refuse_misfits(options);
    if (!options->format.style.columns.count && !options->checks) {
        for_each_sum(id, options->compare ? SUMS_ALL : SUM_BIT(SUM_CRC32))
            checksum_list_add(&options->format.style.columns, id);
    }
}

static int check_all(struct options *options)
{
    int status = 0;

    options->check.sums = options->format.style.columns;
    options->check.json = options->format.json;
    for (size_t i = 0; i < options->file_count; i++)
        status |= check_manifest(options->files[i].path, &options->check, &options->config);
    return status;
}

int main(int argc, char **argv)
{
    AUTO_FREE struct input *files = xcalloc((size_t)argc, sizeof(*files));
    struct options options = {.config = {ENGINE_AUTO, pipeline_default_threads(), gpu_driver()},
                              .files = files};

    parse_options(&options, argc, argv);
    if (options.checks)
        return cli_finish(check_all(&options));

    struct inputs *inputs = inputs_new(files, options.file_count, options.recursive);
    int status = options.compare ? compare_inputs(inputs, &options.format, &options.config)
                                 : sum_inputs(inputs, &options.format, &options.config);
    inputs_free(inputs);
    return cli_finish(status);
}
