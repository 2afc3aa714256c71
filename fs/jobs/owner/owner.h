/* Becoming a volume's owner, or else getting through to the process that is. */
#pragma once

#include "fs/jobs/owner/server.h"
#include "fs/jobs/owner/wire.h"

struct owner {
    struct volume *volume;
    struct server *server; /* listening, not yet started */
};

struct peer {
    struct wire wire;
    int64_t pid;
    char *mountpoint; /* NULL if it is a tool */
};

/*
 * Returns 0 with `owner` filled, or -EOWNED with `peer` connected. Waits for an owner that is
 * starting or finishing, until `sink`, if there is one, is cancelled.
 */
int owner_acquire(const char *source, const struct volume_options *options, const struct sink *sink,
                  struct owner *owner, struct peer *peer, struct error *error);

/* As volume_close(). */
int owner_release(struct owner *owner);

/*
 * -ECONNREFUSED if nobody listens, and -EAGAIN if the process hung up, as it does when it is
 * finishing. `source` is for messages and, unless it is a mount, says who may be trusted.
 */
int peer_connect(const char *address, const char *source, struct peer *peer, struct error *error);

/* The same over a wire that is connected already, or has a negative descriptor. Takes it over. */
int peer_greet(struct wire wire, const char *source, struct peer *peer, struct error *error);

/* May be called again, and after a failed peer_connect(). */
void peer_close(struct peer *peer);
