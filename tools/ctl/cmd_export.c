#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "fs/jobs/manifest/manifest.h"
#include "tools/ctl/command.h"

enum {
    FORMAT = OPTION_OWN,
    PART_SIZE
};

struct sfv {
    bool begun, incomplete;
};

static void take_option(struct session *session, int option, const char *value)
{
    if (option == PART_SIZE) {
        uint64_t size = cli_size("--part-size", value);
        if (!size)
            cli_usage_error("--part-size: cannot be 0");
        json_set_int(session->request, "part_size", (int64_t)size);
    } else if (!strcmp(value, "sfv") || !strcmp(value, "json")) {
        session->json = !strcmp(value, "json");
    } else {
        cli_usage_error("--format: %s is neither sfv nor json", quoted(value));
    }
}

static void print_sfv(struct session *session, json_object *event)
{
    struct sfv *sfv = session->context;
    AUTO_FREE char *path = json_name(event, "path"), *name = sfv_name(path);

    if (!sfv->begun)
        puts(SFV_SIGNATURE);
    sfv->begun = true;
    sfv->incomplete |= !name;
    if (name)
        printf("%s %08lX\n", name, strtoul(json_text(event, "crc32"), NULL, 16));
    else
        log_error("%s: left out, as SFV cannot hold this name; use --format json", quoted(path));
}

/* A manifest that is being written into the tree must not list itself. */
static void skip_own_output(struct session *session)
{
    AUTO_FREE char *output = realpath(fd_path(STDOUT_FILENO).text, NULL);
    struct location location;
    struct error error;
    struct stat st;

    if (!output || stat(output, &st) < 0 || !S_ISREG(st.st_mode) ||
        location_find(output, &(struct volume_options){0}, &location, &error))
        return;
    json_set_name(session->request, "skip", location.path);
    json_set_int(session->request, "skip_inode", (int64_t)st.st_ino);
    location_clear(&location);
}

static int run(struct session *session, char **args, int count)
{
    struct sfv sfv = {0};

    if (!session->json && json_int(session->request, "part_size"))
        cli_usage_error("--part-size needs --format json");
    session->context = &sfv;
    skip_own_output(session);

    int status = session_run(session, args, count);
    return status | (sfv.incomplete ? EXIT_TROUBLE : 0);
}

const struct command cmd_export = {
    .name = "export",
    .arguments = "PATH",
    .summary = "Print a manifest of the recorded sums, with names relative to PATH.",
    .options_help = "      --format FORMAT   sfv (the default) or json\n"
                    "      --part-size SIZE  with json: add the sums of a multipart upload\n",
    .shorts = "h",
    .longs = (const struct option[]){{"format", required_argument, NULL, FORMAT},
                                     {"part-size", required_argument, NULL, PART_SIZE},
                                     COMMON_OPTIONS},
    .take_option = take_option,
    .print = print_sfv,
    .run = run,
    .argument_count = 1,
};
