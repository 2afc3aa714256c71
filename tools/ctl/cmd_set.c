#include <stdio.h>
#include <string.h>

#include "tools/ctl/command.h"

/* The owner may be a daemon, with another working directory, so a path goes to it as parsed. */
static void add_setting(json_object *list, const char *argument)
{
    AUTO_FREE char *name = xstrdup(argument);
    char *equals = strchr(name, '=');
    const char *value = equals ? equals + 1 : NULL;
    struct setting_changes changes = {0};
    struct error error;

    if (equals)
        *equals = '\0';
    if (!value && (!strcmp(name, "compare") || !strcmp(name, "nocompare"))) { /* as for a mount */
        add_setting(list, name[0] == 'n' ? "compare=no" : "compare=yes");
        return;
    }
    if (!value)
        cli_usage_error("%s is not NAME=VALUE; set takes one PATH, and then the settings",
                        quoted(argument));
    if (parse_setting(name, value, &changes, &error))
        cli_usage_error("%s: %s", quoted(name), error.text);

    json_object *item = json_object_new_object();
    json_set_text(item, "name", name);
    json_set_name(item, "value",
                  changes.given == GIVEN_MIRROR       ? changes.mirror
                  : changes.given == GIVEN_PARITY_DIR ? changes.parity_dir
                  : changes.given == GIVEN_BACKUP_DIR ? changes.backup_dir
                                                      : value);
    json_object_array_add(list, item);
}

static void print_path(json_object *settings, const char *key)
{
    AUTO_FREE char *path = json_name(settings, key);

    printf("%s=%s\n", key, path ? quoted(path) : "");
}

static void print_checksums(json_object *settings, const char *key)
{
    printf("%s=%s\n", key,
           checksum_names(checksum_names_from_json(json_array(settings, key)), ":").text);
}

/* Each line can be given back to `set`. */
static void print(struct session *session, json_object *settings)
{
    (void)session;
    printf("parity=%lld\n", (long long)json_int(settings, "parity"));
    print_path(settings, "parity_dir");
    print_path(settings, "mirror");
    printf("heal=%s\n", json_text(settings, "heal"));
    print_checksums(settings, "sums");
    print_checksums(settings, "digests");
    printf("compare=%s\noutside=%s\n", json_flag(settings, "compare") ? "yes" : "no",
           json_text(settings, "outside"));
    printf("backups=%lld\n", (long long)json_int(settings, "backups"));
    print_path(settings, "backup_dir");
}

static int run(struct session *session, char **arguments, int count)
{
    json_object *list = json_object_new_array();

    json_object_object_add(session->request, "settings", list);
    for (int i = 1; i < count; i++)
        add_setting(list, arguments[i]);
    return session_run(session, arguments, 1);
}

const struct command cmd_set = {
    .name = "set",
    .arguments = "PATH [NAME=VALUE...]",
    .summary = "Change the settings of the volume that holds PATH, and print them all.",
    .options_help =
        "  parity=N              keep N% of parity, 0 to 50, and heal from it\n"
        "  parity_dir=PATH       where it is kept; empty for SOURCE/.crcfs/parity\n"
        "  mirror=DIR            a copy of the volume to heal from; empty for none\n"
        "  heal=auto|always|no   write healed bytes back where no program can have made the\n"
        "                        change; in any corrupt file; or do not heal\n"
        "  sums=A:B              from crc32 (always on), crc32c and crc64nvme\n"
        "  digests=A:B           from sha256, sha512, sha1 and md5; empty for none\n"
        "  compare=yes|no        also keep and check XXH3, and time each hash\n"
        "  outside=refuse|adopt  edits outside the mount are findings, or accepted\n"
        "  backups=N             how many backups of the catalog clean scrubs keep; 0 for none\n"
        "  backup_dir=PATH       where they are kept; empty for SOURCE/.crcfs/backups\n"
        "\n",
    .shorts = "h",
    .longs = (const struct option[]){COMMON_OPTIONS},
    .print = print,
    .run = run,
};
