#include "fs/jobs/owner/wire.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "fs/jobs/owner/door.h"

#define MAX_LINE (16 * MIB)
#define MAX_ERRNO 4095

static int open_socket(const char *address, bool listens)
{
    struct sockaddr_un name = {AF_UNIX};
    size_t length = strnlen(address, WIRE_ADDRESS_SIZE);
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return -errno;
    memcpy(name.sun_path + 1, address, length);
    if (listens ? !bind(fd, (struct sockaddr *)&name, size) && !listen(fd, SOMAXCONN)
                : !connect(fd, (struct sockaddr *)&name, size))
        return fd;

    int err = -errno;
    close(fd);
    return err;
}

int wire_listen(char address[static WIRE_ADDRESS_SIZE])
{
    unsigned long long random[2];

    if (getrandom(random, sizeof(random), 0) < 0)
        return -errno;
    snprintf(address, WIRE_ADDRESS_SIZE, "crcfs-%016llx%016llx", random[0], random[1]);
    return open_socket(address, true);
}

int wire_connect(const char *address)
{
    return after_prefix(address, "crcfs-") ? open_socket(address, false) : -ECONNREFUSED;
}

int wire_peer(int fd, uid_t *uid)
{
    struct ucred peer = {.uid = (uid_t)-1};
    socklen_t size = sizeof(peer);
    int err = sys_result(getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size));

    *uid = peer.uid;
    return err;
}

static bool is_foreign(const struct wire *wire)
{
    uid_t uid;

    return wire->is_door ? !wire->is_trusted_door
                         : wire_peer(wire->fd, &uid) || (uid && uid != geteuid());
}

void wire_hang_up(const struct wire *wire)
{
    if (wire->is_door)
        door_hang_up(wire->fd);
    else
        shutdown(wire->fd, SHUT_WR);
}

void wire_close(struct wire *wire)
{
    close_if_open(&wire->fd);
    free(wire->buffer);
    *wire = (struct wire){-1};
}

static ssize_t send_some(const struct wire *wire, const char *bytes, size_t size)
{
    if (wire->is_door)
        return door_send(wire->fd, bytes, size);

    ssize_t count = send(wire->fd, bytes, size, MSG_NOSIGNAL);
    return count < 0 ? -errno : count;
}

static ssize_t receive_some(const struct wire *wire, char *bytes, size_t size)
{
    if (wire->is_door)
        return door_receive(wire->fd, bytes, size);

    ssize_t count = read(wire->fd, bytes, size);
    return count < 0 ? -errno : count;
}

static int send_bytes(const struct wire *wire, const char *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = send_some(wire, bytes + done, size - done);
        if (count < 0 && count != -EINTR)
            return (int)count;
        done += (size_t)MAX(count, 0);
    }
    return 0;
}

int wire_send(const struct wire *wire, json_object *object)
{
    AUTO_FREE char *line = xasprintf("%s\n", json_line(object));

    return send_bytes(wire, line, strlen(line));
}

static int receive_more(struct wire *wire)
{
    if (wire->start) {
        memmove(wire->buffer, wire->buffer + wire->start, wire->end - wire->start);
        wire->end -= wire->start;
        wire->start = 0;
    }
    if (wire->end == wire->size) {
        if (wire->size >= MAX_LINE)
            return -EPROTO;
        wire->size = MAX(2 * wire->size, 64 * KIB);
        wire->buffer = xrealloc(wire->buffer, wire->size, 1);
    }

    ssize_t count = receive_some(wire, wire->buffer + wire->end, wire->size - wire->end);
    if (count <= 0)
        return count == 0 || count == -ECONNRESET ? -EPIPE : (int)count;
    wire->end += (size_t)count;
    return 0;
}

int wire_receive(struct wire *wire, json_object **object)
{
    char *newline;

    *object = NULL;
    while (!wire->buffer ||
           !(newline = memchr(wire->buffer + wire->start, '\n', wire->end - wire->start))) {
        int err = receive_more(wire);
        if (err)
            return err;
    }
    *newline = '\0';
    json_object *parsed = json_tokener_parse(wire->buffer + wire->start);
    wire->start = (size_t)(newline + 1 - wire->buffer);
    if (!json_object_is_type(parsed, json_type_object)) {
        json_object_put(parsed);
        return -EPROTO;
    }
    *object = parsed;
    return 0;
}

static int receive_bytes(struct wire *wire, char *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        int err = wire->start < wire->end ? 0 : receive_more(wire);
        if (err && err != -EINTR)
            return err;
        size_t count = MIN(size - done, wire->end - wire->start);
        memcpy(bytes + done, wire->buffer + wire->start, count);
        wire->start += count;
        done += count;
    }
    return 0;
}

ssize_t wire_ask(struct wire *wire, const struct question *question)
{
    AUTO_JSON json_object *event = event_new("question", NULL);
    AUTO_JSON json_object *answer = NULL;

    json_object_object_add(event, "about", json_object_get(question->about));
    json_set_int(event, "given", (int64_t)question->given);
    json_set_int(event, "room", (int64_t)question->room);
    bool answered = !wire_send(wire, event) && !send_bytes(wire, question->data, question->given) &&
                    !wire_receive(wire, &answer);

    int64_t result = json_int(answer, "result");
    if (answered && result >= -MAX_ERRNO && result <= (int64_t)question->room &&
        !receive_bytes(wire, question->data, (size_t)MAX(result, 0)))
        return (ssize_t)result;
    shutdown(wire->fd, SHUT_RD); /* the two ends are out of step, so the job is cancelled */
    return -ECANCELED;
}

int wire_answer(struct wire *wire, json_object *event, const struct sink *sink)
{
    uint64_t given = (uint64_t)json_int(event, "given"), room = (uint64_t)json_int(event, "room");

    if (MAX(given, room) > QUESTION_MAX_BYTES)
        return -EPROTO;

    AUTO_FREE char *data = xrealloc(NULL, MAX(given, room) + 1, 1);
    int err = receive_bytes(wire, data, given);
    if (err)
        return err;

    struct question question = {json_object_object_get(event, "about"), data, given, room,
                                .foreign = is_foreign(wire)};
    ssize_t result = sink->answer(sink->context, &question);
    AUTO_JSON json_object *answer = event_new("answer", NULL);
    json_set_int(answer, "result", result);
    if (!(err = wire_send(wire, answer)))
        err = send_bytes(wire, data, (size_t)MAX(result, 0));
    return err == -EPIPE ? 0 : err; /* after a cancellation, the last events are still to come */
}
