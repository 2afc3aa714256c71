#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "tools/ctl/command.h"

#define MAX_BYTES (128 * KIB)

/* The volume is not opened for a file that would be refused. */
static int read_rules(const char *file, struct rules **rules, struct error *error)
{
    AUTO_CLOSE int fd =
        sys_result(!strcmp(file, "-") ? dup(STDIN_FILENO) : open(file, O_RDONLY | O_CLOEXEC));
    AUTO_FREE char *text = xcalloc(MAX_BYTES + 1, 1);
    ssize_t size = fd < 0 ? fd : read_full(fd, text, MAX_BYTES + 1);

    if (size < 0)
        return fail(error, (int)size, "%s", error_text((int)size));
    if ((size_t)size > MAX_BYTES)
        return fail(error, -E2BIG, "it is longer than the %s that rules can take",
                    format_size(MAX_BYTES).text);
    return rules_parse(text, (size_t)size, rules, error);
}

/* What it prints can be given back to it. */
static void print(struct session *session, json_object *event)
{
    AUTO_FREE char *text = json_name(event, "text");

    (void)session;
    fputs(text, stdout);
}

static int run(struct session *session, char **arguments, int count)
{
    struct rules *rules = NULL;
    struct error error;

    if (count > 2)
        cli_usage_error("rules takes one PATH, and then one FILE that has the rules");
    if (count == 2) {
        if (read_rules(arguments[1], &rules, &error)) {
            log_error("%s: %s; the rules are as they were", quoted(arguments[1]), error.text);
            return EXIT_TROUBLE;
        }
        json_set_name(session->request, "text", rules_text(rules));
        rules_free(rules);
    }
    return session_run(session, arguments, 1);
}

const struct command cmd_rules = {
    .name = "rules",
    .arguments = "PATH [FILE]",
    .summary = "Print the volume's rules, after replacing them with those in FILE, or - for input.",
    .options_help =
        "A line is an action and a pattern as in .gitignore. The last match wins.\n"
        "  ignore PATTERN        keep no sums, and do not scrub\n"
        "  adopt PATTERN         accept edits and removals made outside the mount\n"
        "  log PATTERN           let programs read and write damaged bytes; the finding stays\n"
        "  noparity PATTERN      keep sums, but no parity\n"
        "  protect PATTERN       go by the volume's own settings again\n"
        "\n",
    .shorts = "h",
    .longs = (const struct option[]){COMMON_OPTIONS},
    .print = print,
    .run = run,
};
