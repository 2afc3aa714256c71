#include <stdio.h>

#include "tools/ctl/command.h"

static void print_bare(struct session *session, json_object *event)
{
    json_object *links = json_array(event, "links");

    for (size_t i = 0; i <= json_length(links); i++) {
        AUTO_FREE char *path =
            session_path(session, i ? json_object_array_get_idx(links, i - 1) : event);
        printf("%s%c", path, '\0');
    }
}

static void print(struct session *session, json_object *event)
{
    const char *first_seen = json_text(event, "first_seen");
    const char *verified = json_text(event, "last_verified");

    session_print_file(session, event);
    printf("  (found %s, last verified %s", first_seen ? first_seen : "-",
           verified ? verified : "never");
    if (json_text(event, "closed"))
        printf("; closed %s: %s", json_text(event, "closed"), json_text(event, "reason"));
    puts(")");
    session_print_links(session, event);
}

static void take_option(struct session *session, int option, const char *value)
{
    (void)value;
    session->lists_each_file |= option == '0';
    if (option == '0')
        session->print = print_bare;
    else
        json_set_bool(session->request, "history", true);
}

const struct command cmd_findings = {
    .name = "findings",
    .arguments = "PATH...",
    .summary = "List the open findings, without reading any file.",
    .options_help = "      --history         list closed ones too\n"
                    "  -0                    print bare names, each ended by a NUL, for xargs -0\n",
    .shorts = "0h",
    .longs = (const struct option[]){{"history", no_argument, NULL, OPTION_OWN}, COMMON_OPTIONS},
    .take_option = take_option,
    .print = print,
};
