/* crcfs-ctl: looks into a volume, and resolves its findings. */
#include <stdio.h>
#include <string.h>

#include "tools/ctl/command.h"

static const struct command *const commands[] = {
    &cmd_status, &cmd_findings, &cmd_show,    &cmd_accept, &cmd_repair, &cmd_salvage,
    &cmd_set,    &cmd_rules,    &cmd_export,  &cmd_import, &cmd_bag,    &cmd_audit,
    &cmd_diff,   &cmd_backup,   &cmd_restore, &cmd_check,
};

static const char common_help[] =
    "      --json            JSON Lines\n"
    "      --db PATH         the catalog, if it is not where the volume says\n"
    "      --help, --version\n"
    "\n"
    "PATH may be anywhere in a volume, mounted or not.\n"
    "Exit status: 0 clean, 1 open findings, 2 could not do what was asked, 3 both.\n";

static _Noreturn void show_commands(void)
{
    puts("Usage: crcfs-ctl COMMAND [OPTION...] PATH...\n");
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
        printf("  %-10s %s\n", commands[i]->name, commands[i]->summary);
    puts("\nEach takes --help, which lists its own options, and:");
    cli_help(common_help);
}

static _Noreturn void show_command(const struct command *command)
{
    printf("Usage: crcfs-ctl %s [OPTION...] %s\n%s\n\n%s", command->name, command->arguments,
           command->summary, command->options_help);
    cli_help(common_help);
}

static const struct command *find_command(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
        if (!strcmp(name, commands[i]->name))
            return commands[i];
    return NULL;
}

/* Options may come before the command, so it is the first argument that names one. */
static const struct command *take_command(int *argc, char **argv)
{
    for (int i = 1; i < *argc; i++) {
        const struct command *command = find_command(argv[i]);
        if (command) {
            memmove(argv + i, argv + i + 1, (size_t)((*argc)-- - i) * sizeof(*argv));
            return command;
        }
        if (!strcmp(argv[i], "--help") || !strcmp(argv[i], "-h") || !strcmp(argv[i], "help"))
            show_commands();
        if (!strcmp(argv[i], "--version") || !strcmp(argv[i], "-V"))
            cli_version();
        if (argv[i][0] != '-')
            cli_usage_error("%s is not a command", quoted(argv[i]));
        i += !strcmp(argv[i], "--db");
    }
    cli_usage_error("needs a command");
}

int main(int argc, char **argv)
{
    const struct command *command = take_command(&argc, argv);
    struct session session = session_new(command->name);

    session.print = command->print;
    for (int option;
         (option = getopt_long(argc, argv, command->shorts, command->longs, NULL)) != -1;) {
        if (option == OPTION_JSON)
            session.json = true;
        else if (option == OPTION_DB)
            session.options.db = optarg;
        else if (option == 'h')
            show_command(command);
        else if (option == 'V')
            cli_version();
        else if (option == '?')
            cli_bad_option();
        else
            command->take_option(&session, option, optarg);
    }
    if (optind == argc || (command->argument_count && argc - optind != command->argument_count))
        cli_usage_error("%s needs %s", command->name, command->arguments);

    int status =
        (command->run ? command->run : session_run)(&session, argv + optind, argc - optind);
    json_object_put(session.request);
    return cli_finish(status);
}
