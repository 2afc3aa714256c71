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

static void print_range(const char *label, json_object *range, const char *remark)
{
    long long offset = json_int(range, "offset");

    printf("%-10s bytes %lld-%lld%s\n", label, offset, offset + json_int(range, "length") - 1,
           remark);
}

static void print_untrusted(json_object *range, const char *state)
{
    static const struct {
        const char *holds, *label, *remark;
    } kinds[] = {
        {"zeros", "unreadable", " cannot be read, and are zeros in the copy"},
        {"suspect", NULL, " differ somewhere from the whole file's checksum; copied as they are"},
        {"added", "added", " are past the recorded end, and have no sums; copied as they are"},
        {"mismatch", NULL, " failed their check; copied as they are"},
        {"unrecorded", "unrecorded", " had no sums to check them by; copied as they are"},
    };
    const char *holds = json_text(range, "holds");

    for (size_t i = 0; holds && i < ARRAY_SIZE(kinds); i++)
        if (!strcmp(holds, kinds[i].holds))
            print_range(kinds[i].label ? kinds[i].label : state, range, kinds[i].remark);
}

/* A file that should not be empty has a finding, and no range. */
static const char *verdict_without_doubts(json_object *event)
{
    enum state state;

    if (json_object_object_get(event, "lost"))
        return "all of the copy is good, but it ends too soon";
    if (json_array(event, "healed"))
        return "all of the copy is good, and crcfs-ctl repair can mend the original";
    return state_find(json_text(event, "state"), &state) && state_is_finding(state)
               ? "that is not what the file should hold"
               : "all is good";
}

static void print(struct session *session, json_object *event)
{
    const struct destination *to = session->context;
    json_object *healed = json_array(event, "healed"), *untrusted = json_array(event, "untrusted");
    uint64_t size = (uint64_t)json_int(event, "bytes"), doubted = 0;

    for (size_t i = 0; i < json_length(healed); i++)
        print_range("healed", json_object_array_get_idx(healed, i), ", in the copy alone");
    for (size_t i = 0; i < json_length(untrusted); i++) {
        json_object *range = json_object_array_get_idx(untrusted, i);
        print_untrusted(range, json_text(event, "state"));
        doubted += (uint64_t)json_int(range, "length");
    }
    if (json_object_object_get(event, "lost"))
        print_range("lost", json_object_object_get(event, "lost"),
                    " were cut off the file, and are not in the copy");

    printf("Copied %s to %s; ", format_size(size).text, quoted(to->name));
    if (!untrusted)
        puts("an older crcfs has the volume, so ask crcfs-ctl findings what to trust.");
    else if (!doubted)
        printf("%s.\n", verdict_without_doubts(event));
    else if (doubted == size)
        puts("do not trust any of it.");
    else
        printf("do not trust the %s listed above%s. The rest matches its sums.\n",
               format_size(doubted).text, healed ? " and not healed" : "");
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
    .summary = "Copy out all that is there of a damaged file, and say which bytes not to trust.",
    .options_help = "",
    .shorts = "h",
    .longs = (const struct option[]){COMMON_OPTIONS},
    .print = print,
    .run = run,
};
