#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/path.h"
#include "fs/jobs/repair.h"
#include "tools/ctl/command.h"

enum {
    FROM = OPTION_OWN,
    STATE,
    DRY_RUN
};

struct copy {
    const char *name;
    bool is_dir;
    char *path; /* in the volume, of the file that `fd` is a copy of */
    int fd;
    bool had_any;
};

struct copies {
    struct copy *items;
    size_t count;
};

static void add_copy(struct session *session, const char *name)
{
    struct stat st;

    if (stat(name, &st) < 0 || access(name, S_ISDIR(st.st_mode) ? X_OK : R_OK) < 0)
        cli_usage_error("--from: %s: %s", quoted(name), strerror(errno));
    if (!S_ISDIR(st.st_mode) && !S_ISREG(st.st_mode))
        cli_usage_error("--from: %s is neither a directory nor a regular file", quoted(name));

    struct copies *copies = session->context ? session->context : xcalloc(1, sizeof(*copies));
    session->context = copies;
    copies->items = xrealloc(copies->items, copies->count + 1, sizeof(*copies->items));
    copies->items[copies->count++] = (struct copy){name, S_ISDIR(st.st_mode), .fd = -1};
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

/* That a copy lacks a file is no news, but that it keeps us out is. */
static void open_copy(struct copy *copy, const char *path)
{
    AUTO_FREE char *full = path_join(copy->name, copy->is_dir ? path : "");

    close_if_open(&copy->fd);
    free(copy->path);
    copy->path = xstrdup(path);
    copy->fd = sys_result(open(full, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
    copy->had_any |= copy->fd != -ENOENT && copy->fd != -ENOTDIR;
    if (copy->fd < 0 && copy->fd != -ENOENT && copy->fd != -ENOTDIR)
        log_notice("%s: cannot use this copy: %s", quoted(full), strerror(-copy->fd));
}

static ssize_t describe_directory(const struct copy *copy, const char *path,
                                  const struct question *question)
{
    AUTO_FREE char *full = path_join(copy->name, path);
    struct stat st;

    if (stat(full, &st) < 0 || !S_ISDIR(st.st_mode) || question->room < sizeof(struct ownership))
        return -ENOENT;
    *(struct ownership *)question->data = (struct ownership){st.st_mode, st.st_uid, st.st_gid};
    return sizeof(struct ownership);
}

static ssize_t answer(struct session *session, const struct question *question)
{
    const struct copies *copies = session->context;
    uint64_t index = (uint64_t)json_int(question->about, "copy");
    AUTO_FREE char *path = json_name(question->about, "path");
    AUTO_FREE char *names = xasprintf("/%s/", path ? path : "");

    if (!path || !copies || index >= copies->count || strstr(names, "/../"))
        return -EINVAL;

    struct copy *copy = &copies->items[index];
    if (json_flag(question->about, "directory"))
        return describe_directory(copy, path, question);
    if (!copy->path || strcmp(copy->path, path) != 0)
        open_copy(copy, path);
    return copy->fd < 0 ? copy->fd
                        : pread_full(copy->fd, question->data, question->room,
                                     (uint64_t)json_int(question->about, "offset"));
}

static void print(struct session *session, json_object *event)
{
    long long segments = json_int(event, "segments"), bits = json_int(event, "corrected_bits");

    if (strcmp(json_text(event, "type"), "repaired") != 0) {
        fputs("still open ", stdout);
        session_print_file(session, event);
        putchar('\n');
        return;
    }
    fputs(json_flag(event, "dry_run") ? "can repair " : "repaired   ", stdout);
    session_print_file(session, event);
    printf("  (%s%lld segment%s, %s", json_flag(event, "complete") ? "" : "in part: ", segments,
           segments == 1 ? "" : "s", format_size((uint64_t)json_int(event, "bytes")).text);
    if (bits)
        printf("; %lld flipped bit%s", bits, bits == 1 ? "" : "s");
    puts(")");
}

/* The likely cause is a copy of the directory being repaired, rather than of the root. */
static void tell_if_barren(const struct copy *copy)
{
    if (!copy->path || copy->had_any)
        return;

    AUTO_FREE char *full = path_join(copy->name, copy->path);
    log_notice("%s: has none of the files sought, such as %s; a directory given to --from must "
               "mirror the volume's root",
               quoted(copy->name), quoted(full));
}

static int run(struct session *session, char **paths, int count)
{
    struct copies *copies = session->context;

    session->answer = answer;
    int status = session_run(session, paths, count);
    for (size_t i = 0; copies && i < copies->count; i++) {
        if (status)
            tell_if_barren(&copies->items[i]);
        close_if_open(&copies->items[i].fd);
        free(copies->items[i].path);
    }
    free(copies ? copies->items : NULL);
    free(copies);
    return status;
}

const struct command cmd_repair = {
    .name = "repair",
    .arguments = "PATH...",
    .summary = "Put back bad segments and missing files, with bytes that match their sums.",
    .options_help =
        "      --from COPY       a copy of the volume's root, or of the file; may be damaged too,\n"
        "                        and repeated. With none, only flipped bits are corrected\n"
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
