#include <stdio.h>
#include <string.h>

#include "tools/ctl/command.h"

static const char *time_or(json_object *event, const char *key, const char *otherwise)
{
    return json_text(event, key) ? json_text(event, key) : otherwise;
}

/* `object` may be NULL. */
static void print_sums(const char *label, json_object *object)
{
    struct fixity fixity;
    struct error error;

    printf("  %-9s", label);
    if (!object || fixity_from_json(object, &fixity, &error) || !fixity.sums.known) {
        puts("none known");
        return;
    }
    if (fixity.has_size)
        printf("%llu bytes", (unsigned long long)fixity.size);
    else
        fputs("size not known", stdout);
    for_each_checksum(id, fixity.sums.known)
        printf("%s%s %s", SUM_BIT(id) & DIGESTS_ALL ? "\n           " : "  ", checksum_name(id),
               checksum_hex(&fixity.sums, id).text);
    putchar('\n');
}

static void print_scrub(struct session *session, json_object *event)
{
    AUTO_FREE char *path = session_path(session, event);

    printf("%-10s %s  %s%s%s%s: ", "scrub", json_text(event, "started"),
           json_flag(event, "selective") ? "some of " : "",
           json_flag(event, "wider") ? "a larger tree that holds " : "", quoted(path),
           json_flag(event, "deep") ? ", deep" : "");
    if (!json_text(event, "ended")) {
        puts("has not ended");
        return;
    }
    printf("%s at %s; %s, %s; %lld with findings, %lld healed",
           json_flag(event, "complete") ? "complete" : "stopped early", json_text(event, "ended"),
           format_files(json_int(event, "files")).text,
           format_size((uint64_t)json_int(event, "bytes")).text,
           (long long)json_int(event, "findings"), (long long)json_int(event, "healed"));
    if (json_int(event, "without_digest"))
        printf(", %lld with no digest checked", (long long)json_int(event, "without_digest"));
    putchar('\n');
}

static void print_file(struct session *session, json_object *event)
{
    session_print_file(session, event);
    printf("\n  %-9s%s; last written %s; last verified %s\n", "recorded",
           time_or(event, "recorded", "at a time that was not kept"),
           time_or(event, "written", "never"), time_or(event, "verified", "never"));
    if (json_text(event, "first_seen"))
        printf("  %-9s%s\n", "found", json_text(event, "first_seen"));
    print_sums("sums", event);
}

static void print_change(struct session *session, json_object *event)
{
    AUTO_FREE char *now = json_name(event, "path_now");

    printf("%-10s %s%s\n  ", json_text(event, "action"), json_text(event, "time"),
           json_flag(event, "partial") ? "  in part; the sums are of these bytes alone" : "");
    session_print_file(session, event);
    putchar('\n');
    if (now)
        printf("  %-9s%s, in the volume\n", "now", quoted(now));
    if (json_text(event, "first_seen"))
        printf("  %-9s%s; last verified %s\n", "found", json_text(event, "first_seen"),
               time_or(event, "last_verified", "never"));
    print_sums("before", json_object_object_get(event, "before"));
    print_sums("after", json_object_object_get(event, "after"));
}

static void print(struct session *session, json_object *event)
{
    const char *type = json_text(event, "type");

    (!strcmp(type, "scrub")  ? print_scrub
     : !strcmp(type, "file") ? print_file
                             : print_change)(session, event);
}

const struct command cmd_audit = {
    .name = "audit",
    .arguments = "PATH...",
    .summary = "Print the trail of each scrub, file, accept, repair and heal, reading no file.",
    .options_help = "",
    .shorts = "h",
    .longs = (const struct option[]){COMMON_OPTIONS},
    .print = print,
};
