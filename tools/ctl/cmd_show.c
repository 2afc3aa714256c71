#include <stdio.h>
#include <string.h>

#include "tools/ctl/command.h"

#define ROW_CELLS 64

static void print_map(json_object *event)
{
    const char *map = json_text(event, "map");
    uint64_t per_cell = (uint64_t)json_int(event, "segments_per_cell");
    uint64_t segment_size = (uint64_t)json_int(event, "segment_size");

    printf("%-12s%lld of %s", "Segments", (long long)json_int(event, "segments"),
           format_size(segment_size).text);
    if (per_cell > 1)
        printf(", %llu to a mark", (unsigned long long)per_cell);
    puts(*map ? ":  . summed  _ zeros  ? no sums yet  X bad" : "");
    for (size_t at = 0; at < strlen(map); at += ROW_CELLS)
        printf("%10s  %.*s\n", format_size(at * per_cell * segment_size).text, ROW_CELLS, map + at);
}

static void print_rule(json_object *rule)
{
    AUTO_FREE char *pattern = rule ? json_name(rule, "pattern") : NULL;

    if (pattern)
        printf("%-12s%s %s, on line %lld%s\n", "Rule", json_text(rule, "action"), quoted(pattern),
               (long long)json_int(rule, "line"),
               json_flag(rule, "in_force") ? "" : "; not in force, for a finding or another name");
}

static void print(struct session *session, json_object *event)
{
    const char *verified = json_text(event, "verified"), *found = json_text(event, "first_seen");
    AUTO_FREE char *displaced = json_name(event, "displaced");

    printf("%-12s", "State");
    session_print_file(session, event);
    putchar('\n');
    session_print_links(session, event);
    print_rule(json_object_object_get(event, "rule"));
    if (!json_text(event, "map")) /* it is ignored */
        return;
    printf("%-12s%lld bytes\n", "Size", (long long)json_int(event, "size"));
    json_object_object_foreach(json_object_object_get(event, "sums"), name, value) {
        printf("%-12s%s\n", name, value ? json_object_get_string(value) : "not known yet");
    }
    if (json_text(event, "recorded"))
        printf("%-12s%s\n", "Recorded", json_text(event, "recorded"));
    printf("%-12s%s\n", "Verified", verified ? verified : "never");
    if (found)
        printf("%-12s%s\n", "Found", found);
    if (json_int(event, "parity"))
        printf("%-12s%s, %s\n", "Parity",
               format_size((uint64_t)json_int(event, "parity_bytes")).text,
               json_flag(event, "has_parity") ? "current" : "not yet for all of it");
    if (displaced)
        printf("%-12s%s\n", "Displaced", quoted(displaced));
    print_map(event);
}

const struct command cmd_show = {
    .name = "show",
    .arguments = "FILE...",
    .summary = "Show a file's state and sums, and a map of its segments, without reading it.",
    .options_help = "",
    .shorts = "h",
    .longs = (const struct option[]){COMMON_OPTIONS},
    .print = print,
};
