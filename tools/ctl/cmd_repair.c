#include <stdio.h>
#include <string.h>

#include "tools/ctl/command.h"
#include "tools/ctl/dry_run.h"
#include "tools/ctl/from.h"

enum {
    FROM = OPTION_OWN,
    STATE,
    DRY_RUN
};

struct copies {
    struct from *items;
    size_t count;
    struct from_mirror *mirror;
    struct cancel cancel;
};

static struct copies *copies_of(struct session *session)
{
    if (!session->context)
        session->context = xcalloc(1, sizeof(struct copies));
    return session->context;
}

static void add_copy(struct session *session, const char *name)
{
    struct from from = from_open(name);
    struct copies *copies = copies_of(session);

    copies->items = xrealloc(copies->items, copies->count + 1, sizeof(*copies->items));
    copies->items[copies->count++] = from;
    json_set_int(session->request, "copies", (int64_t)copies->count);
}

static void take_option(struct session *session, int option, const char *value)
{
    enum state state;

    if (option == FROM)
        add_copy(session, value);
    else if (option == DRY_RUN)
        json_set_bool(session->request, "dry_run", true);
    else if (state_find(value, &state) && state_is_finding(state))
        json_set_text(session->request, "state", value);
    else
        cli_usage_error("--state: %s is not corrupt, modified, missing or unreadable",
                        quoted(value));
}

static ssize_t answer(struct session *session, const struct question *question)
{
    struct copies *copies = session->context;
    uint64_t index = (uint64_t)json_int(question->about, "copy");

    if (index == copies->count)
        return from_mirror_answer(&copies->mirror, question, &copies->cancel);
    return index < copies->count ? from_answer(&copies->items[index], session->root, question)
                                 : -EINVAL;
}

static void print_recreated(struct session *session, json_object *event)
{
    AUTO_FREE char *path = session_path(session, event);
    AUTO_FREE char *target = json_name(event, "target");

    printf("%-10s %-10s %s%s%s\n", json_flag(event, "dry_run") ? "can make" : "made",
           json_text(event, "kind"), quoted(path), target ? " -> " : "",
           target ? quoted(target) : "");
}

static void print_repaired(struct session *session, json_object *event)
{
    long long segments = json_int(event, "segments"), bits = json_int(event, "corrected_bits");
    AUTO_FREE char *relative = json_name(event, "linked_to");
    AUTO_FREE char *found = json_name(event, "found_as");

    fputs(json_flag(event, "dry_run") ? "can repair " : "repaired   ", stdout);
    session_print_file(session, event);
    if (relative) {
        AUTO_JSON json_object *link = event_new("link", relative);
        AUTO_FREE char *path = session_path(session, link);
        printf("  (a hard link of %s)\n", quoted(path));
        return;
    }
    printf("  (%s%lld segment%s, %s", json_flag(event, "complete") ? "" : "in part: ", segments,
           segments == 1 ? "" : "s", format_size((uint64_t)json_int(event, "bytes")).text);
    if (bits)
        printf("; %lld flipped bit%s", bits, bits == 1 ? "" : "s");
    if (found)
        printf("; found as %s", quoted(found));
    puts(")");
}

static void print(struct session *session, json_object *event)
{
    const char *type = json_text(event, "type");

    if (!strcmp(type, "repaired")) {
        print_repaired(session, event);
    } else if (!strcmp(type, "recreated")) {
        print_recreated(session, event);
    } else {
        fputs("still open ", stdout);
        session_print_file(session, event);
        putchar('\n');
    }
}

static int run(struct session *session, char **paths, int count)
{
    struct copies *copies = copies_of(session);
    bool is_dry = json_flag(session->request, "dry_run");

    session->answer = answer;
    copies->cancel = session_cancel(session);
    for (size_t i = 0; i < copies->count; i++)
        copies->items[i].cancel = copies->cancel;

    int status = session_run(session, paths, count);
    for (size_t i = 0; i < copies->count; i++) {
        level_tell(&copies->items[i], status);
        from_close(&copies->items[i]);
    }
    from_mirror_close(copies->mirror);
    free(copies->items);
    free(copies);
    if (is_dry)
        dry_run_tell(session);
    return status;
}

const struct command cmd_repair = {
    .name = "repair",
    .arguments = "PATH...",
    .summary = "Put back bad segments and missing files, with bytes that match their sums.",
    .options_help =
        "      --from COPY       a copy of the volume's root, or of the file; may be damaged too,\n"
        "                        and repeated. Renamed files are found in it by their sums.\n"
        "                        Parity and the mirror are used with or without it\n"
        "      --state STATE     only corrupt, modified, missing or unreadable. Modified files\n"
        "                        are left alone unless they are named, or asked for by this\n"
        "      --dry-run         say what could be repaired, and change no file\n",
    .shorts = "h",
    .longs = (const struct option[]){{"from", required_argument, NULL, FROM},
                                     {"state", required_argument, NULL, STATE},
                                     {"dry-run", no_argument, NULL, DRY_RUN},
                                     COMMON_OPTIONS},
    .take_option = take_option,
    .print = print,
    .run = run,
};
