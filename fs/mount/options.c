#include "fs/mount/options.h"

#include <getopt.h>
#include <string.h>

#include "fs/jobs/alert.h"
#include "gpu/gpu.h"
#include "tools/cli.h"

static const char help[] =
    "Usage: crcfs [-f] [-o OPTION,...] SOURCE MOUNTPOINT\n"
    "Show the directory SOURCE at MOUNTPOINT, checking every byte that is read against sums\n"
    "taken when it was written. The two may be the same. Unmount with fusermount3 -u.\n"
    "\n"
    "  -f                    stay in the foreground, and log to standard error\n"
    "  -o db=PATH            the catalog (default SOURCE/.crcfs/catalog.db)\n"
    "  -o nocreate           fail rather than create a catalog\n"
    "  -o segment=SIZE       a power of two, 4K to 1M (default 64K); fixed at creation\n"
    "  -o sums=A:B           from crc32 (always on), crc32c (default), crc64nvme\n"
    "  -o digests=A:B        also keep these of each file: sha256, sha512, sha1, md5\n"
    "  -o compare|nocompare  also keep and check XXH3, and time each hash\n"
    "  -o engine=ENGINE      auto (default), cpu or gpu\n"
    "  -o threads=N          CPU checksum workers\n"
    "  -o on_error=eio|log   fail reads of bad bytes (default), or serve and log them\n"
    "  -o outside=refuse|adopt\n"
    "                        edits outside the mount are findings (default), or accepted\n"
    "  -o parity=N           keep N% of parity, 0 (default) to 50, and heal from it\n"
    "  -o parity_dir=PATH    where it is kept (default SOURCE/.crcfs/parity)\n"
    "  -o mirror=DIR         a copy of SOURCE to heal from; it is never written to\n"
    "  -o heal=auto|always|no\n"
    "                        write healed bytes back where no program can have made the\n"
    "                        change (default); in any corrupt file; or do not heal\n"
    "  -o backups=N          how many backups of the catalog clean scrubs keep (default 3)\n"
    "  -o backup_dir=PATH    where they are kept (default SOURCE/.crcfs/backups)\n"
    "  -o alert=PROGRAM      run it on new findings, which it reads as JSON Lines\n"
    "  -o alert_timeout=TIME kill it after this long (default 60s)\n"
    "  -o list_xattrs        show the sums in listxattr\n"
    "  -o nopoll             always sleep between requests: slower, but never spins\n"
    "  -o direct_writes      fill new files faster; unsafe if they are mapped or copied\n"
    "                        meanwhile\n"
    "  -o noatime|nodiratime keep the access times of everything, or of directories\n"
    "  -o uid=N              show this owner for all files\n"
    "  -o gid=N              show this group\n"
    "  -o umask=MASK         show all permissions but these; also fmask= and dmask=\n"
    "  -o attr_timeout=SECS  how long the kernel may trust attributes (default 1)\n"
    "  -o entry_timeout=SECS the same for names (default 1)\n"
    "  -o negative_timeout=SECS\n"
    "                        the same for names that are absent (default 0)\n"
    "  -o ro,allow_other,... other mount and FUSE options; crcfs(1) lists them\n"
    "      --help, --version\n"
    "\n"
    "segment, sums, digests, compare, outside, parity, parity_dir, mirror, heal, backups and\n"
    "backup_dir hold until they are given again, here or to crcfs-ctl set.\n";

const char *option_value(const char *option, const char *name)
{
    size_t length = strlen(name);

    if (strncmp(option, name, length) != 0 || (option[length] && option[length] != '='))
        return NULL;
    if (!option[length] || !option[length + 1])
        cli_usage_error("%s: needs a value, as in %s=VALUE", name, name);
    return option + length + 1;
}

static bool is_second(const char *name, const char *value, const char *first, const char *second)
{
    if (strcmp(value, first) != 0 && strcmp(value, second) != 0)
        cli_usage_error("%s: %s is neither %s nor %s", name, quoted(value), first, second);
    return !strcmp(value, second);
}

/* Returns whether the option is one that the catalog keeps. An empty directory is the default. */
static bool take_setting(struct setting_changes *changes, const char *option)
{
    static const char *const names[] = {"sums",       "digests", "outside", "parity",    "heal",
                                        "parity_dir", "mirror",  "backups", "backup_dir"};
    struct error error;

    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        const char *rest = after_prefix(option, names[i]);
        const char *value = rest && *rest == '=' ? rest + 1 : option_value(option, names[i]);
        if (value && parse_setting(names[i], value, changes, &error))
            cli_usage_error("%s: %s", names[i], error.text);
        if (value)
            return true;
    }
    return false;
}

/* Returns whether the option is crcfs's own. */
static bool take_own(struct options *options, const char *option)
{
    struct volume_options *volume = &options->volume;
    struct error error;
    const char *value;

    if ((value = option_value(option, "db"))) {
        free(options->db);
        volume->db = options->db = xstrdup(value);
    } else if ((value = option_value(option, "segment"))) {
        if (parse_segment_size(value, &volume->segment_size, &error))
            cli_usage_error("segment: %s", error.text);
    } else if ((value = option_value(option, "engine"))) {
        volume->pipeline.engine = cli_engine("engine", value);
    } else if ((value = option_value(option, "threads"))) {
        volume->pipeline.threads = cli_threads("threads", value);
    } else if ((value = option_value(option, "on_error"))) {
        volume->serve_damage = is_second("on_error", value, "eio", "log");
    } else if (!strcmp(option, "compare") || !strcmp(option, "nocompare")) {
        volume->changes.compare = !strcmp(option, "compare") ? CHOICE_ON : CHOICE_OFF;
    } else if ((value = option_value(option, "alert"))) {
        free(options->alert);
        options->alert = xstrdup(value);
    } else if ((value = option_value(option, "alert_timeout"))) {
        options->alert_timeout = cli_duration("alert_timeout", value);
    } else if (!strcmp(option, "nocreate")) {
        volume->create = false;
    } else if (!strcmp(option, "list_xattrs")) {
        options->list_xattrs = true;
    } else if (!strcmp(option, "nopoll")) {
        options->no_poll = true;
    } else if (!strcmp(option, "direct_writes")) {
        options->direct_writes = true;
    } else {
        return take_setting(&volume->changes, option);
    }
    return true;
}

static int take_option(void *options, const char *option, int key, struct fuse_args *unused)
{
    (void)key, (void)unused;
    if (!take_own(options, option))
        usual_option_take(options, option);
    return 0;
}

/* libfuse splits the list, so that commas are escaped as in any other FUSE file system. */
static void take_options(struct options *options, char *list)
{
    struct fuse_args args = FUSE_ARGS_INIT(3, ((char *[]){"crcfs", "-o", list, NULL}));

    if (fuse_opt_parse(&args, options, NULL, take_option))
        exit(EXIT_TROUBLE);
    fuse_opt_free_args(&args);
}

void options_parse(int argc, char **argv, struct options *options)
{
    static const struct option longs[] = {
        {"help", no_argument, NULL, 'h'}, {"version", no_argument, NULL, 'V'}, {0}};

    *options =
        (struct options){.volume = {.keep_db = true, .create = true, .pipeline.gpu = gpu_driver()},
                         .view = DEFAULT_VIEW,
                         .restrictions = ST_NOSUID | ST_NODEV};
    fuse_opt_add_arg(&options->fuse, argv[0]);
    for (int option; (option = getopt_long(argc, argv, "fo:hV", longs, NULL)) != -1;) {
        if (option == 'f')
            options->foreground = true;
        else if (option == 'o')
            take_options(options, optarg);
        else if (option == 'h')
            cli_help(help);
        else if (option == 'V')
            cli_version();
        else
            cli_bad_option();
    }
    if (argc - optind != 2)
        cli_usage_error("needs a SOURCE and a MOUNTPOINT");
    options->source = argv[optind];
    options->mountpoint = argv[optind + 1];
    if (options->volume.read_only)
        options->volume.access = ACCESS_WRITE_IF_POSSIBLE;
}

void options_find_alert(struct options *options)
{
    AUTO_FREE char *name = options->alert;
    struct error error;

    if (name && alert_find_program(name, &options->alert, &error))
        cli_usage_error("alert: %s", error.text);
}

void options_free(struct options *options)
{
    fuse_opt_free_args(&options->fuse);
    free(options->db);
    free(options->alert);
}
