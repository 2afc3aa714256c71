#include <string.h>

#include "tools/ctl/command.h"
#include "tools/listed.h"

static void take_option(struct session *session, int option, const char *value)
{
    if (option == 'v')
        json_set_bool(session->request, "verbose", true);
    else
        json_set_bool(session->request, "dry_run", true);
    (void)value;
}

static ssize_t give_entry(struct session *session, const struct question *question)
{
    struct listed *listed = session->context;
    AUTO_JSON json_object *entry = json_object_new_object();

    if (!listed_next(listed))
        return 0;
    json_set_name(entry, "path", listed->path);
    if (listed->entry.has_size)
        json_set_int(entry, "size", (int64_t)listed->entry.size);
    manifest_put_sums(entry, &listed->entry.sums, false);

    const char *text = json_line(entry);
    size_t length = strlen(text);
    if (length > question->room)
        return -E2BIG;
    memcpy(question->data, text, length);
    return (ssize_t)length;
}

static int run(struct session *session, char **args, int count)
{
    struct listed listed;

    (void)count;
    if (!listed_open(&listed, session, args[1], args[0]))
        return EXIT_TROUBLE;
    listed.verbose = json_flag(session->request, "verbose");
    session->answer = give_entry;

    int status = session_run(session, args, 1);
    return status | listed_close(&listed, session, status);
}

const struct command cmd_import = {
    .name = "import",
    .arguments = "PATH MANIFEST",
    .summary = "Check files that have no sums yet against an SFV or JSON manifest.",
    .options_help = "      --dry-run         report, and record nothing\n"
                    "  -v, --verbose         print a line for every file\n",
    .shorts = "vh",
    .longs = (const struct option[]){{"dry-run", no_argument, NULL, OPTION_OWN},
                                     {"verbose", no_argument, NULL, 'v'},
                                     COMMON_OPTIONS},
    .take_option = take_option,
    .run = run,
    .argument_count = 2,
};
