/* crcfs-sum: the pipeline without a mount. */
#include <getopt.h>
#include <string.h>

#include "gpu/gpu.h"
#include "tools/cli.h"
#include "tools/sum/modes.h"

static const char help[] =
    "Usage: crcfs-sum [OPTION...] FILE...\n"
    "Print the CRC-32, or other sums, of each FILE. - is standard input.\n"
    "\n"
    "  -a, --sums SUM[,SUM...]  crc32, crc32c, crc64nvme or xxh3; a column for each\n"
    "  -r, --recursive          sum the regular files below each directory\n"
    "      --range FIRST-LAST   sum only these bytes, counted from 0 and inclusive, of\n"
    "                           the files that follow; may be repeated\n"
    "      --engine ENGINE      auto (the default), cpu or gpu\n"
    "  -j, --threads N          read and sum with N threads; default, one per core\n"
    "      --base64             spell sums as S3 and GCS do\n"
    "      --json               print JSON Lines\n"
    "      --compare            print each sum with its rate on the CPU, the GPU and both\n"
    "  -h, --help\n"
    "      --version\n"
    "\n"
    "Exit status: 0 if every input was summed, 2 if not.\n";

enum {
    OPTION_FILE = 1, /* from getopt, since the order of files and ranges matters */
    OPTION_RANGE = 256,
    OPTION_ENGINE,
    OPTION_BASE64,
    OPTION_JSON,
    OPTION_COMPARE,
    OPTION_VERSION,
};

static const struct option long_options[] = {
    {"sums", required_argument, NULL, 'a'},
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
    bool recursive, compare;
    struct input *files;
    size_t file_count;
    struct selection range;
    bool range_is_unused, has_stdin;
};

static void add_column(struct format *format, enum sum_id id)
{
    if (!(format->set & SUM_BIT(id)))
        format->columns[format->column_count++] = id;
    format->set |= SUM_BIT(id);
}

static void add_columns(struct format *format, const char *list)
{
    const char *name = list;

    do {
        size_t length = strcspn(name, ",");
        enum sum_id id;

        if (!sum_find(name, length, &id))
            cli_usage_error("-a: %s is not a list from crc32, crc32c, crc64nvme and xxh3",
                            quoted(list));
        add_column(format, id);
        name += length;
    } while (*name++);
}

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
        add_columns(&options->format, optarg);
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
        options->format.base64 = true;
        break;
    case OPTION_JSON:
        options->format.json = true;
        break;
    case OPTION_COMPARE:
        options->compare = true;
        break;
    case 'h':
        cli_help(help);
    case OPTION_VERSION:
        cli_version();
    default:
        cli_bad_option();
    }
}

static void parse_options(struct options *options, int argc, char **argv)
{
    for (int option; (option = getopt_long(argc, argv, "-a:rj:h", long_options, NULL)) != -1;)
        apply_option(options, option);
    for (int i = optind; i < argc; i++)
        add_file(options, argv[i]);

    if (options->file_count == 0)
        cli_usage_error("no file was given; - is standard input");
    require_range_used(options);
    if (options->format.set == 0) {
        for_each_sum(id, options->compare ? SUMS_ALL : SUM_BIT(SUM_CRC32))
            add_column(&options->format, id);
    }
}

int main(int argc, char **argv)
{
    AUTO_FREE struct input *files = xcalloc((size_t)argc, sizeof(*files));
    struct options options = {.config = {ENGINE_AUTO, pipeline_default_threads(), gpu_driver()},
                              .files = files};

    parse_options(&options, argc, argv);
    struct inputs *inputs = inputs_new(files, options.file_count, options.recursive);
    int status = options.compare ? compare_inputs(inputs, &options.format, &options.config)
                                 : sum_inputs(inputs, &options.format, &options.config);
    inputs_free(inputs);
    return cli_finish(status);
}
