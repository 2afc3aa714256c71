#include <stdio.h>
#include <string.h>

#include "fs/jobs/copies/copies.h"
#include "tools/ctl/command.h"
#include "tools/ctl/copy.h"

static bool add_advice(struct session *session, json_object *event)
{
    const struct copy *copy = session->context;

    if (copy->advice && !strcmp(json_text(event, "type"), "summary") && !json_flag(event, "intact"))
        json_set_name(event, "advice", copy->advice);
    return false;
}

/* If the catalog proves whole, something else has kept the volume shut, and has been told. */
static bool take_damaged(struct copy *copy, struct session *session, const char *path)
{
    struct cancel cancel = session_cancel(session);

    copy_drop(copy);
    return copy_take_as_it_is(copy, session, path) &&
           copy_verify(copy->catalog, &cancel) == -ECATALOG;
}

static int run(struct session *session, char **args, int count)
{
    struct sink sink = session_sink(session);
    int status = EXIT_TROUBLE;
    struct stat st;
    struct copy copy;

    /* It may be a backup that has lost its header, and must not pass for intact. */
    if (!stat(args[0], &st) && !S_ISDIR(st.st_mode) && !is_backup(args[0])) {
        log_error("%s: is no catalog, or is damaged at its start; to check that of a volume, name "
                  "a directory in it",
                  quoted(args[0]));
        return status;
    }
    (void)count;
    session->intercept = add_advice;
    session->context = &copy;

    bool is_taken = copy_take(&copy, session, args[0], NULL);
    if (is_taken || (!is_backup(args[0]) && take_damaged(&copy, session, args[0])))
        status = check_copy(copy.catalog, &sink);
    if (status && sink.cancelled(sink.context))
        log_error("%s: the check was stopped before its end", quoted(args[0]));
    else if (is_taken)
        copy_tell_owner(&copy, session, args[0], !status);
    copy_drop(&copy);
    session->context = NULL;
    return status;
}

static void print(struct session *session, json_object *event)
{
    AUTO_FREE char *path = json_name(event, "path"), *advice = json_name(event, "advice");

    (void)session;
    if (path)
        printf("%-12s %s\n", json_text(event, "state"), quoted(path));
    else if (json_text(event, "message"))
        printf("%-12s %s\n", "damage", json_text(event, "message"));
    else if (json_flag(event, "intact"))
        printf("The catalog is intact, with %s.\n", format_files(json_int(event, "files")).text);
    else
        printf("The catalog is damaged, which says nothing against any file; %s\n",
               advice ? advice : "give crcfs-ctl restore another backup than this one.");
}

const struct command cmd_check = {
    .name = "check",
    .arguments = "PATH",
    .summary = "Read the whole catalog, or a backup of it, for damage.",
    .options_help = "",
    .shorts = "h",
    .longs = (const struct option[]){COMMON_OPTIONS},
    .print = print,
    .run = run,
    .argument_count = 1,
};
