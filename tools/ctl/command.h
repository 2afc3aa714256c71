/* A subcommand of crcfs-ctl. Each has a file of its own. */
#pragma once

#include <getopt.h>

#include "tools/session.h"

/* Every command's table of long options ends with these. */
enum {
    OPTION_JSON = 256,
    OPTION_DB,
    OPTION_OWN
};
// clang-format off
#define COMMON_OPTIONS                           \
    {"json", no_argument, NULL, OPTION_JSON},    \
    {"db", required_argument, NULL, OPTION_DB},  \
    {"help", no_argument, NULL, 'h'},            \
    {"version", no_argument, NULL, 'V'},         \
    {0}
// clang-format on

struct command {
    const char *name; /* of its job too */
    const char *arguments, *summary;
    const char *options_help;
    const char *shorts;
    const struct option *longs;
    void (*take_option)(struct session *session, int option, const char *value);
    void (*print)(struct session *session, json_object *event);

    /* If set, runs in place of session_run(), and gets every argument that is no option. */
    int (*run)(struct session *session, char **arguments, int count);
    int argument_count; /* if it takes exactly so many */
};

extern const struct command cmd_status, cmd_findings, cmd_accept, cmd_set, cmd_rules;
extern const struct command cmd_audit, cmd_bag, cmd_show, cmd_repair, cmd_salvage;
extern const struct command cmd_export, cmd_import, cmd_diff, cmd_backup, cmd_restore, cmd_check;
