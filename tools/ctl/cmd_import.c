#include <string.h>

#include "tools/ctl/command.h"
#include "tools/ctl/dry_run.h"
#include "tools/listed.h"

enum {
    DRY_RUN = OPTION_OWN,
    SUM,
    IGNORE_MISSING,
    UNLISTED,
};

static void take_option(struct session *session, int option, const char *value)
{
    if (option == SUM)
        listed_take_sums(session, "--sum", value);
    else
        json_set_bool(session->request,
                      option == DRY_RUN          ? "dry_run"
                      : option == IGNORE_MISSING ? "ignore_missing"
                      : option == UNLISTED       ? "unlisted"
                                                 : "verbose",
                      true);
}

static ssize_t give_entry(struct session *session, const struct question *question)
{
    struct listed *listed = session->context;
    AUTO_JSON json_object *entry = json_object_new_object();

    if (!listed_next(listed)) {
        AUTO_FREE char *in_volume = json_name(question->about, "path");
        listed_report_unlisted(listed, in_volume ? in_volume : "");
        return 0;
    }
    json_set_name(entry, "path", listed->path);
    json_set_bool(entry, "inferred", listed->entry.inferred);
    fixity_to_json(entry, &listed->entry.fixity);

    const char *text = json_line(entry);
    size_t length = strlen(text);
    if (length > question->room)
        return -E2BIG;
    memcpy(question->data, text, length);
    return (ssize_t)length;
}

static int run(struct session *session, char **args, int count)
{
    bool is_dry = json_flag(session->request, "dry_run");
    struct listed listed;

    (void)count;
    if (!listed_open(&listed, session, args[1], args[0]))
        return EXIT_TROUBLE;
    session->answer = give_entry;

    int status = listed_close(&listed, session_run(session, args, 1));
    if (is_dry)
        dry_run_tell(session);
    return status;
}

const struct command cmd_import = {
    .name = "import",
    .arguments = "PATH MANIFEST",
    .summary = "Check files against a manifest or a bag as they get their first sums.",
    .options_help = "      --sum SUM[,SUM]   what the manifest's sums are, if it does not say\n"
                    "      --ignore-missing  say nothing of listed files that are not there\n"
                    "      --unlisted        also report the files that it does not list\n"
                    "      --dry-run         report, and record nothing\n"
                    "  -v, --verbose         print a line for every file\n",
    .shorts = "vh",
    .longs = (const struct option[]){{"sum", required_argument, NULL, SUM},
                                     {"ignore-missing", no_argument, NULL, IGNORE_MISSING},
                                     {"unlisted", no_argument, NULL, UNLISTED},
                                     {"dry-run", no_argument, NULL, DRY_RUN},
                                     {"verbose", no_argument, NULL, 'v'},
                                     COMMON_OPTIONS},
    .take_option = take_option,
    .run = run,
    .argument_count = 2,
};
