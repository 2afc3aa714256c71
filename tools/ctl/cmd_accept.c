#include <stdio.h>
#include <string.h>

#include "tools/ctl/command.h"

static void take_option(struct session *session, int option, const char *value)
{
    enum state state;

    (void)option;
    if (!state_find(value, &state) ||
        (!state_is_finding(state) && state != STATE_UNVERIFIABLE && state != STATE_IGNORED))
        cli_usage_error(
            "--state: %s is not corrupt, modified, missing, unreadable, unverifiable or ignored",
            quoted(value));
    json_set_text(session->request, "state", value);
}

static void print(struct session *session, json_object *event)
{
    fputs(strcmp(json_text(event, "type"), "accepted") != 0 ? "still open " : "accepted   ",
          stdout);
    session_print_file(session, event);
    putchar('\n');
}

const struct command cmd_accept = {
    .name = "accept",
    .arguments = "PATH...",
    .summary = "Close findings by making the present content, or absence, the truth.",
    .options_help =
        "      --state STATE     only corrupt, modified, missing, unreadable or unverifiable;\n"
        "                        or ignored, to drop the sums of files that the rules ignore\n",
    .shorts = "h",
    .longs =
        (const struct option[]){{"state", required_argument, NULL, OPTION_OWN}, COMMON_OPTIONS},
    .take_option = take_option,
    .print = print,
};
