#include <stdio.h>
#include <string.h>

#include "fs/jobs/copies/copies.h"
#include "tools/ctl/command.h"
#include "tools/ctl/copy.h"

static const char *const labels[][2] = {
    {"same", "same"},        {"different", "different"}, {"moved", "moved"},
    {"only_a", "only in A"}, {"only_b", "only in B"},    {"unknown", "unknown"},
};

static void take_option(struct session *session, int option, const char *value)
{
    (void)option, (void)value;
    json_set_bool(session->request, "verbose", true);
}

static int run(struct session *session, char **args, int count)
{
    struct sink sink = session_sink(session);
    struct copy a, b;
    int status = EXIT_TROUBLE;

    (void)count;
    if (copy_take(&a, session, args[0], NULL)) {
        session->options.db = NULL; /* it was A's */
        if (copy_take(&b, session, args[1], NULL))
            status = diff_copies(
                (struct diff_side[]){{a.catalog, a.path, args[0]}, {b.catalog, b.path, args[1]}},
                json_flag(session->request, "verbose"), &sink);
        copy_drop(&b);
    }
    copy_drop(&a);
    return status;
}

static void print_summary(json_object *summary)
{
    for (size_t i = 0; i < ARRAY_SIZE(labels); i++)
        if (i == 0 || json_int(summary, labels[i][0]))
            printf("%s%lld %s", i ? ", " : "", (long long)json_int(summary, labels[i][0]),
                   labels[i][1]);
    puts(".");
}

static void print(struct session *session, json_object *event)
{
    AUTO_FREE char *path = json_name(event, "path"), *to = json_name(event, "to");

    (void)session;
    if (!path) {
        print_summary(event);
        return;
    }
    for (size_t i = 0; i < ARRAY_SIZE(labels); i++)
        if (!strcmp(json_text(event, "result"), labels[i][0]))
            printf("%-10s %s", labels[i][1], quoted(path));
    if (to)
        printf(" -> %s", quoted(to));
    if (json_text(event, "state_a"))
        printf("  (%s in A)", json_text(event, "state_a"));
    if (json_text(event, "state_b"))
        printf("  (%s in B)", json_text(event, "state_b"));
    putchar('\n');
}

const struct command cmd_diff = {
    .name = "diff",
    .arguments = "A B",
    .summary = "Compare two volumes, or parts or backups of them, by their sums alone.",
    .options_help = "  -v, --verbose         list the files that are the same too\n",
    .shorts = "vh",
    .longs = (const struct option[]){{"verbose", no_argument, NULL, 'v'}, COMMON_OPTIONS},
    .take_option = take_option,
    .print = print,
    .run = run,
    .argument_count = 2,
};
