#include "tools/verify/report.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "common/path.h"
#include "tools/verify/metrics.h"

#define BAR_WIDTH 20

static uint64_t per_second(uint64_t bytes, int64_t since)
{
    return (uint64_t)((double)bytes * NS_PER_S / (double)MAX(monotonic_ns() - since, 1));
}

static void show_progress(struct report *report, json_object *event)
{
    uint64_t bytes = (uint64_t)json_int(event, "bytes");
    uint64_t total = MAX((uint64_t)json_int(event, "total_bytes"), bytes);
    struct winsize window = {0};
    char line[256];

    if (bytes == 0) {
        report->reading_since = monotonic_ns();
        snprintf(line, sizeof(line), "%s to check", format_size(total).text);
    } else {
        double done = (double)bytes / (double)total;
        uint64_t rate = MAX(per_second(bytes, report->reading_since), 1);
        snprintf(line, sizeof(line), "[%-*.*s] %3d%%  %s of %s  %s/s  %s left", BAR_WIDTH,
                 (int)(done * BAR_WIDTH), "####################", (int)(done * 100),
                 format_size(bytes).text, format_size(total).text, format_size(rate).text,
                 format_duration((total - bytes) / rate).text);
    }
    if (!ioctl(STDERR_FILENO, TIOCGWINSZ, &window) && window.ws_col && window.ws_col < sizeof(line))
        line[window.ws_col - 1] = '\0';
    status_line(line);
}

static void add_summary(struct report *report, json_object *event)
{
    if (!report->summary) {
        report->summary = json_object_get(event);
        return;
    }
    json_object_object_foreach(event, key, value) {
        if (json_object_is_type(value, json_type_int))
            json_set_int(report->summary, key,
                         json_int(report->summary, key) + json_int(event, key));
        else if (json_object_is_type(value, json_type_boolean))
            json_set_bool(report->summary, key,
                          json_flag(report->summary, key) && json_flag(event, key));
        else if (!json_object_object_get(report->summary, key))
            json_object_object_add(report->summary, key, json_object_get(value));
    }
}

static bool is_worth_a_line(const struct session *session, json_object *event)
{
    const struct report *report = session->context;
    const char *name = json_text(event, "state");
    enum state state;

    if (!name || !state_find(name, &state) || report->verbose || state_is_finding(state) ||
        state == STATE_UNVERIFIABLE || state == STATE_HEALED)
        return true;
    return !session->quiet && state != STATE_OK && (session->json || state != STATE_NEW);
}

static void keep_status(struct session *session, json_object *event)
{
    const struct report *report = session->context;
    AUTO_FREE char *inside = json_name(event, "path");
    AUTO_FREE char *path = path_join(session->root, inside ? inside : "");

    json_object_object_add(report->statuses, path, json_object_get(event));
}

static void raise_alert(struct session *session, json_object *event)
{
    const struct report *report = session->context;
    AUTO_JSON json_object *copy = NULL;

    json_object_object_del(event, "fresh");
    if (report->alerter && !json_object_deep_copy(event, &copy, NULL)) {
        json_set_name(copy, "volume", session->root);
        alerter_add(report->alerter, copy);
    }
}

/* A merge needs every part of a split file, whatever its state. */
static bool takes_line(struct session *session, json_object *event)
{
    struct report *report = session->context;
    bool takes =
        is_worth_a_line(session, event) || (session->json && json_object_object_get(event, "part"));

    report->shard.lines += takes;
    return takes;
}

static bool intercept(struct session *session, json_object *event)
{
    struct report *report = session->context;
    const char *type = json_text(event, "type");

    report->mendable += !strcmp(type, "file") && json_flag(event, "mendable");
    if (json_flag(event, "fresh"))
        raise_alert(session, event);
    if (!strcmp(type, "progress"))
        show_progress(report, event);
    else if (!strcmp(type, "status"))
        keep_status(session, event);
    else if (!strcmp(type, "plan"))
        shard_output_add_plan(&report->shard, session, json_text(event, "digest"));
    else if (!strcmp(type, "summary"))
        add_summary(report, event);
    else
        return strcmp(type, "file") != 0 || !takes_line(session, event);
    return true;
}

static void print_file(struct session *session, json_object *event)
{
    session_print_file(session, event);
    putchar('\n');
    session_print_links(session, event);
}

void report_begin(struct report *report, struct session *session)
{
    struct error error;

    if (report->metrics_file && metrics_check(report->metrics_file, &error))
        cli_usage_error("%s", error.text);
    if (report->alert_program)
        report->alerter = alerter_open(report->alert_program, report->alert_timeout);
    json_set_bool(session->request, "mark_fresh", report->alert_program);
    json_set_bool(session->request, "status", report->metrics_file);
    report->statuses = json_object_new_object();
    report->started = report->reading_since = monotonic_ns();
    session->lists_each_file = report->verbose;
    session->intercept = intercept;
    session->print = print_file;
    session->context = report;
}

static bool all_are_mendable(const struct report *report)
{
    int64_t findings = 0;

    for (enum state state = 0; state < STATE_COUNT; state++)
        findings += state_is_finding(state) ? json_int(report->summary, state_name(state)) : 0;
    return findings && findings == report->mendable;
}

static void print_advice(const struct report *report, int status)
{
    json_object *summary = report->summary;
    AUTO_FREE char *advice = json_name(summary, "advice");
    const char *since = json_text(summary, "restored_to");
    bool is_rewound = json_text(summary, "restored");

    if (json_flag(summary, "onlooker")) {
        if (status & EXIT_FINDINGS)
            puts("Only the volume's owner or root can put those files right.");
        return;
    }
    if (is_rewound)
        printf("The catalog went back in time, and knows of no change after %s. Files that were "
               "changed "
               "or deleted since then are not damaged: keep them as they are with crcfs-ctl accept "
               "--state modified PATH, and --state missing. A repair would undo those changes.\n",
               since ? since : "its backup was made");
    if (status & EXIT_FINDINGS)
        printf("Put %s files right with crcfs-ctl repair%s; or keep them "
               "as they are with crcfs-ctl accept.\n",
               is_rewound ? "any other" : "those",
               all_are_mendable(report) ? "" : ", from a backup with --from");
    if (json_int(summary, "unverifiable"))
        printf("The catalog is damaged, which says nothing against the unverifiable files. Sum "
               "them again with crcfs-ctl accept; or better, %s\n",
               advice ? advice : "put back a copy of it with crcfs-ctl restore.");
}

static void print_summary(const struct report *report, int status)
{
    json_object *summary = report->summary;
    uint64_t bytes = (uint64_t)json_int(summary, "bytes");
    int64_t elapsed = monotonic_ns() - report->started;
    const char *separator = ": ";

    if (report->shard.number)
        printf("Shard %" PRIu64 " of %" PRIu64 ": ", report->shard.number, report->shard.count);
    printf("%s %s, %s, in ", json_flag(summary, "complete") ? "Checked" : "Stopped after",
           format_files(json_int(summary, "files")).text, format_size(bytes).text);
    if (elapsed < 60 * NS_PER_S)
        printf("%.1fs", (double)elapsed / NS_PER_S);
    else
        fputs(format_duration((uint64_t)(elapsed / NS_PER_S)).text, stdout);
    for (enum state state = 0; state < STATE_COUNT; state++) {
        long long count = json_int(summary, state_name(state));
        if (count) {
            printf("%s%lld %s", separator, count, state_name(state));
            separator = ", ";
        }
    }
    puts(".");
    session_print_maybe_cached(summary);
    if (json_int(summary, "without_digest"))
        printf("%s had no digest checked; a scrub makes those that the setting digests names.\n",
               format_files(json_int(summary, "without_digest")).text);
    if (!json_flag(summary, "complete") && !report->shard.number && !report->merged &&
        !json_flag(summary, "onlooker"))
        puts("The next run with --max-time, --max-bytes or --older-than goes on from there.");
    print_advice(report, status);
}

static bool write_metrics(const struct report *report, int status)
{
    struct metrics metrics = {status, (double)(monotonic_ns() - report->started) / NS_PER_S,
                              report->summary, report->statuses};
    struct error error;
    int err = metrics_write(report->metrics_file, &metrics, &error);

    if (err)
        log_error("%s", error.text);
    return !err;
}

int report_end(struct report *report, const struct session *session, int status)
{
    bool for_merging = report->shard.number && session->json;

    if (report->summary && for_merging)
        shard_output_seal(&report->shard, report->summary, status,
                          monotonic_ns() - report->started);
    if (report->summary && (status || !session->quiet || for_merging)) {
        if (session->json)
            puts(json_line(report->summary));
        else
            print_summary(report, status);
    }
    fflush(stdout);
    if (report->alerter && !alerter_close(report->alerter))
        status |= EXIT_TROUBLE;
    if (report->metrics_file && !write_metrics(report, status))
        status |= EXIT_TROUBLE;
    json_object_put(report->summary);
    json_object_put(report->statuses);
    free(report->alert_program);
    free(report->shard.volume);
    return status;
}
