#include <stdio.h>
#include <string.h>

#include "tools/ctl/command.h"
#include "tools/ctl/copy.h"

static void take_option(struct session *session, int option, const char *value)
{
    (void)option, (void)value;
    json_set_bool(session->request, "as_is", true);
}

static int run(struct session *session, char **args, int count)
{
    struct volume_options options = {.create = count > 1}; /* it may have lost its marker too */
    struct location location;
    struct error error;
    struct stat st;
    int status = EXIT_TROUBLE;
    bool as_is = json_flag(session->request, "as_is");

    if (count != (as_is ? 1 : 2))
        cli_usage_error("restore needs %s", as_is ? "PATH alone, with --as-is" : "PATH BACKUP");
    if (location_find(args[0], &options, &location, &error))
        log_error("%s", error.text);
    else if (location.address)
        log_error("%s: is mounted; unmount it, and restore by its backing directory",
                  quoted(location.root));
    else if (as_is)
        status = copy_into_tree(session, "restore", NULL, location.root);
    else if (stat(args[1], &st) < 0)
        log_error("%s: %s", quoted(args[1]), strerror(errno));
    else if (!S_ISDIR(st.st_mode) && !is_backup(args[1]))
        log_error("%s: is no backup of a catalog; name the DEST of crcfs-ctl backup",
                  quoted(args[1]));
    else
        status = copy_into_tree(session, "restore", args[1], location.root);
    location_clear(&location);
    return status;
}

static void print(struct session *session, json_object *event)
{
    AUTO_FREE char *catalog = json_name(event, "catalog"), *tree = json_name(event, "tree");
    AUTO_FREE char *replaced = json_name(event, "replaced");
    bool as_is = json_flag(session->request, "as_is");

    printf("%s the catalog %s.\n", as_is ? "Went on with" : "Restored", quoted(catalog));
    if (replaced)
        printf("The one that it replaces is now %s.\n", quoted(replaced));
    printf("Run crcfs-verify %s. What has changed since %s will show as modified or "
           "missing, for you to accept.\n",
           quoted(tree), as_is ? "its last commit" : "the backup");
}

const struct command cmd_restore = {
    .name = "restore",
    .arguments = "PATH BACKUP",
    .summary = "Put a backup of the catalog back, keeping the one that it replaces.",
    .options_help =
        "      --as-is           with no BACKUP: go on with a catalog that went back in time\n",
    .shorts = "h",
    .longs = (const struct option[]){{"as-is", no_argument, NULL, OPTION_OWN}, COMMON_OPTIONS},
    .take_option = take_option,
    .print = print,
    .run = run,
};
