#include <stdio.h>

#include "tools/ctl/bag_writer.h"
#include "tools/ctl/command.h"

static void take_option(struct session *session, int option, const char *value)
{
    struct checksum_list list = {checksum_names_from_json(json_array(session->request, "digests"))};

    (void)option;
    cli_checksums("--sum", value, DIGESTS_ALL, &list);
    json_object_object_add(session->request, "digests", checksum_names_json(list.set));
}

static ssize_t answer(struct session *session, const struct question *question)
{
    return bag_writer_take(session->context, question);
}

static void print(struct session *session, json_object *event)
{
    AUTO_FREE char *bag = json_name(event, "bag");

    if (bag)
        printf(
            "Bagged %s, %s, in %s, with %s.", format_files(json_int(event, "files")).text,
            format_size((uint64_t)json_int(event, "bytes")).text, quoted(bag),
            checksum_names(checksum_names_from_json(json_array(event, "digests")), " and ").text);
    else
        session_print_file(session, event);
    putchar('\n');
}

static int run(struct session *session, char **args, int count)
{
    struct sink sink = session_sink(session);
    struct cancel cancel = session_cancel(session);
    struct bag_writer *writer = bag_writer_open(args[0], args[1]);
    int status = EXIT_TROUBLE;

    (void)count;
    if (!writer)
        return status;
    session->context = writer;
    session->answer = answer;
    if (!bag_writer_begin(writer, &cancel))
        status = session_run(session, args, 1);
    if (!status && bag_writer_finish(writer))
        status = EXIT_TROUBLE;
    if (status)
        log_error("%s: no bag was made%s", quoted(args[1]),
                  status & EXIT_FINDINGS ? ", as it would lack those files; repair or accept them"
                                         : "");
    else
        sink_emit(&sink, bag_writer_event(writer));
    bag_writer_close(writer);
    return status;
}

const struct command cmd_bag = {
    .name = "bag",
    .arguments = "PATH DEST",
    .summary = "Copy the checked files under PATH into a new BagIt bag.",
    .options_help =
        "      --sum SUM[,SUM]   its digests; by default the volume's, or else sha512\n",
    .shorts = "h",
    .longs = (const struct option[]){{"sum", required_argument, NULL, OPTION_OWN}, COMMON_OPTIONS},
    .take_option = take_option,
    .print = print,
    .run = run,
    .argument_count = 2,
};
