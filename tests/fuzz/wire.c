/*
 * Any bytes from the other end of a socket pair, read as the tool would and as the owner would, and
 * as the requests and events of a tool that is confined to a part of the volume.
 */
#include "fs/jobs/owner/wire.h"

#include <assert.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/path.h"
#include "fs/jobs/owner/confine.h"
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

static const struct confinement part = {"a/b", ""};

static void assert_stays_inside(json_object *request)
{
    json_object *paths = json_array(request, "paths");

    for (size_t i = 0; i < json_length(paths); i++) {
        AUTO_FREE char *path = json_name(json_object_array_get_idx(paths, i), "path");
        AUTO_FREE char *names = xasprintf("/%s/", path);
        assert(path_below(path, part.top) && !strstr(names, "/../"));
    }
}

static void read_as_confined(struct wire *wire)
{
    for (;;) {
        AUTO_JSON json_object *request = NULL;
        AUTO_JSON json_object *event = NULL;
        if (wire_receive(wire, &request) || json_object_deep_copy(request, &event, NULL))
            break;
        if (confine_request(&part, request))
            assert_stays_inside(request);

        const char *source = confine_event(&part, event) ? json_text(event, "source") : NULL;
        assert(!source || *source != '/');
    }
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
    feed(data, size, read_as_confined);
    return 0;
}
