#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/path.h"
#include "fs/jobs/copies/copies.h"
#include "fs/jobs/manifest/manifest.h"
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

static bool never_exists(void *context, const struct manifest_entry *entry)
{
    (void)context, (void)entry;
    return false;
}

static void ignore(void *context, const char *text)
{
    (void)context, (void)text;
}

static bool lists_a_file(const char *path)
{
    struct manifest_options options = {path, .exists = never_exists, .complain = ignore};
    struct manifest_entry entry = {0};
    FILE *stream = fopen(path, "re");

    if (!stream)
        return false;

    struct manifest *manifest = manifest_open(stream, &options);
    bool lists = manifest_next(manifest, &entry) > 0;
    if (lists)
        free(entry.name);
    manifest_close(manifest);
    fclose(stream);
    return lists;
}

static bool is_in_volume(const struct session *session, const char *path)
{
    struct location location;
    struct error error;
    int err = location_find(path, &session->options, &location, &error);

    location_clear(&location);
    return !err;
}

static bool is_tree(const char *path)
{
    struct stat st;

    return !stat(path, &st) && (S_ISDIR(st.st_mode) || (S_ISREG(st.st_mode) && is_backup(path)));
}

/* In a volume, a manifest may be compared with another file, and a bag with any directory. */
static bool is_meant_as_manifest(const struct session *session, const char *path, const char *other)
{
    AUTO_FREE char *declaration = path_join(path, "bagit.txt");
    struct stat st;

    if (stat(path, &st) < 0)
        return !strcmp(path, "-");
    if (S_ISDIR(st.st_mode))
        return !access(declaration, F_OK) && !is_in_volume(session, path);
    if (!S_ISREG(st.st_mode))
        return S_ISFIFO(st.st_mode);
    return !is_backup(path) && (is_tree(other) || !is_in_volume(session, path)) &&
           lists_a_file(path);
}

static bool refuse_manifest(const struct session *session, const char *path, const char *other)
{
    struct stat st;

    if (!is_meant_as_manifest(session, path, other))
        return false;
    log_error("%s: is a manifest, and diff compares volumes and backups of their catalogs; to "
              "check files against it, run: crcfs-verify --manifest %s %s",
              quoted(path), quoted(path),
              !stat(other, &st) && S_ISDIR(st.st_mode) ? quoted(other) : "DIRECTORY");
    return true;
}

static int run(struct session *session, char **args, int count)
{
    struct sink sink = session_sink(session);
    struct copy a, b;
    int status = EXIT_TROUBLE;

    (void)count;
    if (refuse_manifest(session, args[1], args[0]) || refuse_manifest(session, args[0], args[1]))
        return status;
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
