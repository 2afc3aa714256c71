#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "tools/ctl/command.h"

struct destination {
    const char *name;
    int fd;
};

static int store(struct destination *to, const struct question *question)
{
    json_object *about = question->about;

    if (json_object_object_get(about, "mode") && to->fd < 0) {
        mode_t mode = json_int(about, "mode") & ACCESSPERMS;
        to->fd = sys_result(open(to->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
        return MIN(to->fd, 0);
    }
    if (json_object_object_get(about, "size"))
        return ftruncate(to->fd, json_int(about, "size")) < 0 || fsync(to->fd) < 0 ? -errno : 0;
    return pwrite_full(to->fd, question->data, question->given,
                       (uint64_t)json_int(about, "offset"));
}

static ssize_t answer(struct session *session, const struct question *question)
{
    struct destination *to = session->context;
    int err = store(to, question);

    if (err)
        log_error("%s: %s%s", quoted(to->name), error_text(err),
                  err == -EEXIST ? "; salvage overwrites nothing, so name a new file" : "");
    return err;
}

/* A file that should not be empty has a finding, and no range. */
static const char *verdict(json_object *event)
{
    enum state state;

    if (json_length(json_array(event, "ranges")))
        return "all but those ranges is good";
    if (json_array(event, "healed"))
        return "all of the copy is good, and crcfs-ctl repair can mend the original";
    return state_find(json_text(event, "state"), &state) && state_is_finding(state)
               ? "that is not what the file should hold"
               : "all is good";
}

static void print_ranges(json_object *ranges, const char *label, const char *remark)
{
    for (size_t i = 0; i < json_length(ranges); i++) {
        json_object *range = json_object_array_get_idx(ranges, i);
        long long offset = json_int(range, "offset");
        printf("%-10s bytes %lld-%lld%s\n", label, offset, offset + json_int(range, "length") - 1,
               remark);
    }
}

static void print(struct session *session, json_object *event)
{
    const struct destination *to = session->context;

    print_ranges(json_array(event, "healed"), "healed", ", in the copy alone");
    print_ranges(json_array(event, "ranges"), json_text(event, "state"), "");
    print_ranges(json_array(event, "unreadable"), "  of those",
                 " cannot be read, and are zeros in the copy");
    printf("Copied %s to %s; %s.\n", format_size((uint64_t)json_int(event, "bytes")).text,
           quoted(to->name), verdict(event));
}

static int run(struct session *session, char **arguments, int count)
{
    if (count != 2)
        cli_usage_error("salvage needs one FILE and a DEST");

    struct destination to = {arguments[1], -1};
    session->context = &to;
    session->answer = answer;
    int status = session_run(session, arguments, 1);
    close_if_open(&to.fd);
    return status;
}

const struct command cmd_salvage = {
    .name = "salvage",
    .arguments = "FILE DEST",
    .summary = "Copy out all that is there of a damaged file, and list the ranges that are bad.",
    .options_help = "",
    .shorts = "h",
    .longs = (const struct option[]){COMMON_OPTIONS},
    .print = print,
    .run = run,
};
