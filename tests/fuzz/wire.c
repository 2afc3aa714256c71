/* Any bytes from the other end of a socket pair, read as the tool would and as the owner would. */
#include "fs/jobs/owner/wire.h"

#include <assert.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/fuzz/fuzz.h"

#define ROOM 64

static ssize_t answer(void *context, const struct question *question)
{
    (void)context;
    assert(question->given <= QUESTION_MAX_BYTES && question->room <= QUESTION_MAX_BYTES);
    memset(question->data, 'x', MIN(question->room, ROOM));
    return (ssize_t)MIN(question->room, ROOM);
}

static void read_as_tool(struct wire *wire)
{
    const struct sink sink = {.answer = answer};

    for (int err = 0; !err;) {
        AUTO_JSON json_object *event = NULL;
        if ((err = wire_receive(wire, &event)))
            break;
        assert(json_object_is_type(event, json_type_object));
        free(json_name(event, "path"));
        if (json_text(event, "type") && !strcmp(json_text(event, "type"), "question"))
            err = wire_answer(wire, event, &sink);
    }
}

static void read_as_owner(struct wire *wire)
{
    AUTO_JSON json_object *about = json_object_new_object();
    AUTO_FREE char *data = xcalloc(1, ROOM);
    ssize_t result;

    do {
        result = wire_ask(wire, &(struct question){about, data, 0, ROOM});
        assert(result <= ROOM);
    } while (result != -ECANCELED);
}

/* Nobody reads the replies, so once they fill the socket a send fails rather than waits. */
static void feed(const uint8_t *data, size_t size, void (*read_all)(struct wire *wire))
{
    int ends[2];
    bool ready = !socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) &&
                 write(ends[0], data, size) >= 0 && !shutdown(ends[0], SHUT_WR);

    assert(ready);
    struct wire wire = {ends[1]};
    read_all(&wire);
    wire_close(&wire);
    close(ends[0]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    feed(data, size, read_as_tool);
    feed(data, size, read_as_owner);
    return 0;
}
