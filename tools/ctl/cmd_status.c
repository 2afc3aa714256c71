#include <stdio.h>

#include "common/path.h"
#include "tools/ctl/command.h"
#include "tools/ctl/status.h"

/* The packaged timer takes files at 30 days, and may need some nights for them. */
#define MAX_AGE_DEFAULT (45 * SECONDS_PER_DAY)

enum {
    MAX_AGE = OPTION_OWN,
    HTML,
};

struct report {
    int64_t max_age;
    json_object *page; /* the events that it is to show, or NULL without --html */
    size_t count;
};

static void take_option(struct session *session, int option, const char *value)
{
    if (option == HTML)
        json_set_bool(session->request, "html", true);
    else
        json_set_int(session->request, "max_age", (int64_t)cli_duration("--max-age", value));
}

/* The commands are to work from any directory, and only the tool knows its own view of the path. */
static bool conclude(struct session *session, json_object *status)
{
    struct report *report = session->context;
    AUTO_FREE char *path = session_path(session, status);
    AUTO_FREE char *absolute = path_resolve(path);

    json_set_name(status, "location", absolute ? absolute : path);
    status_judge(status, report->max_age);
    status_advise(status, report->max_age, session->options.db);
    if (report->page)
        json_object_array_add(report->page, json_object_get(status));
    else if (report->count && !session->json)
        putchar('\n');
    report->count++;
    return report->page;
}

static int run(struct session *session, char **paths, int count)
{
    json_object *request = session->request;
    AUTO_JSON json_object *page = json_flag(request, "html") ? json_object_new_array() : NULL;
    struct report report = {
        json_object_object_get(request, "max_age") ? json_int(request, "max_age") : MAX_AGE_DEFAULT,
        page};

    if (page && session->json)
        cli_usage_error("give --html or --json, not both");
    session->context = &report;
    session->intercept = conclude;

    int status = session_run(session, paths, count);
    if (page) /* even after an error: a dashboard must not go blank, or keep its last good news */
        status_print_page(page, (size_t)count - report.count);
    return status;
}

const struct command cmd_status = {
    .name = "status",
    .arguments = "PATH...",
    .summary = "Say whether the data is safe, how that is known, and what to do next.",
    .options_help = "      --html            write it as one self-contained page, with charts\n"
                    "      --max-age TIME    exit 2 if a file has waited longer for a scrub\n",
    .shorts = "h",
    .longs = (const struct option[]){{"max-age", required_argument, NULL, MAX_AGE},
                                     {"html", no_argument, NULL, HTML},
                                     COMMON_OPTIONS},
    .take_option = take_option,
    .print = status_print,
    .run = run,
};
