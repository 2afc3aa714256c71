#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/path.h"
#include "tools/ctl/command.h"
#include "tools/ctl/copy.h"

/* Why a backup must not take the place of what is at `path`, or NULL. */
static const char *objection(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat st;

    if (is_working_catalog(path))
        return "is a volume's working catalog; choose another name, or use crcfs-ctl restore";
    if (lstat(path, &st) < 0)
        return errno == ENOENT && *basename(path) ? NULL : strerror(errno);
    if (!S_ISREG(st.st_mode) || (st.st_size && !is_catalog_file(fd)))
        return "exists, and is no backup of a catalog; choose another name, or remove it";
    return NULL;
}

static bool put_in_place(struct session *session, struct copy *copy, const char *dest)
{
    copy_seal(copy);

    int err = tempfile_keep(&copy->file, basename(dest));
    if (err) {
        log_error("%s: %s", quoted(dest), error_text(err));
        return false;
    }
    AUTO_JSON json_object *event = copy_event(copy, "backup", dest);
    session_sink(session).emit(session, event);
    return true;
}

static int back_up_to_file(struct session *session, const char *from, const char *dest)
{
    AUTO_FREE char *dir = path_directory(dest);
    const char *why_not = objection(dest);
    struct copy copy;

    if (why_not) {
        log_error("%s: %s", quoted(dest), why_not);
        return EXIT_TROUBLE;
    }
    bool done = copy_take(&copy, session, from, dir) && copy_is_intact(&copy, session, from) &&
                copy_make_strict(&copy, false) && put_in_place(session, &copy, dest);
    copy_drop(&copy);
    return done ? 0 : EXIT_TROUBLE;
}

static int run(struct session *session, char **args, int count)
{
    AUTO_FREE char *root = realpath(args[1], NULL);
    struct location location;
    struct error error;
    struct stat st;

    (void)count;
    if (!root || stat(root, &st) < 0 || !S_ISDIR(st.st_mode))
        return back_up_to_file(session, args[0], args[1]);

    bool is_mount = !location_find(root, &(struct volume_options){0}, &location, &error) &&
                    location.address && !*location.path;
    location_clear(&location);
    if (!is_mount)
        return copy_into_tree(session, "backup", args[0], root);
    log_error("%s: is a mounted volume, with a catalog of its own; name a file", quoted(args[1]));
    return EXIT_TROUBLE;
}

static void print(struct session *session, json_object *event)
{
    AUTO_FREE char *catalog = json_name(event, "catalog"), *tree = json_name(event, "tree");
    AUTO_FREE char *replaced = json_name(event, "replaced");

    (void)session;
    printf("Copied the catalog, %s, to %s.\n", format_size((uint64_t)json_int(event, "bytes")).text,
           quoted(catalog));
    if (replaced)
        printf("The one that was there is now %s.\n", quoted(replaced));
    if (tree)
        printf("To check the copy of the tree: crcfs-verify --read-only %s\n", quoted(tree));
}

const struct command cmd_backup = {
    .name = "backup",
    .arguments = "PATH DEST",
    .summary = "Copy the catalog to the file DEST, or into DEST, a copy of the tree.",
    .options_help = "",
    .shorts = "h",
    .longs = (const struct option[]){COMMON_OPTIONS},
    .print = print,
    .run = run,
    .argument_count = 2,
};
