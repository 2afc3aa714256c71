/*
 * The socket between a tool and a volume's owner: one JSON object a line.
 *
 * The owner sends a "hello", or an "error". The tool sends a request. The owner sends the job's
 * events, and an "exit" with its result. A tool cancels by shutting down its sending side.
 *
 * Among the events may be a "question", followed by its "given" raw bytes. The job then waits for
 * the tool's "answer", whose "result" is a negative errno or the count of raw bytes that follow.
 *
 * An address is a random name in the abstract namespace, so it works on any backing store and
 * under an in-place mount. Tools learn it from the volume's lock, or from the mount's root.
 * Where that address cannot be reached, there are callback.h and door.h.
 */
#pragma once

#include "fs/jobs/job.h"

#define WIRE_ADDRESS_XATTR "user.crcfs.socket"
#define WIRE_ADDRESS_SIZE 48

struct wire {
    int fd;
    char *buffer;
    size_t start, end, size; /* [start, end) has been received and not yet used */
    bool is_door;            /* `fd` is no socket, but has a connection of door.h */
    bool is_trusted_door;    /* and its daemon is root's or our own user's */
};

/* These return a descriptor or a negative errno. wire_listen() chooses the address. */
int wire_listen(char address[static WIRE_ADDRESS_SIZE]);
int wire_connect(const char *address);

/* The user at the other end, by the kernel's word. */
int wire_peer(int fd, uid_t *uid);

/* Shuts down the sending side. */
void wire_hang_up(const struct wire *wire);

/* Closes the descriptor, and drops whatever has not been used. */
void wire_close(struct wire *wire);

/* Sends one line. The object stays the caller's. A closed socket is -EPIPE, and no signal. */
int wire_send(const struct wire *wire, json_object *object);

/* -EPIPE at the end, -EPROTO for what is not an object or is too long, -EINTR for a signal. */
int wire_receive(struct wire *wire, json_object **object);

/* The owner's side of a question. Returns as job_ask(). */
ssize_t wire_ask(struct wire *wire, const struct question *question);

/* The tool's side, given the "question" event. Fails only if the wire does. */
int wire_answer(struct wire *wire, json_object *event, const struct sink *sink);
