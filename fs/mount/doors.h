/* The daemon's side of fs/jobs/owner/door.h. Any thread may call. */
#pragma once

#include <pthread.h>

#include "fs/jobs/owner/door.h"
#include "fs/jobs/owner/server.h"

/* A tool's connection: one end of a socket pair, of which the server has the other. */
struct connection {
    bool is_used;
    uint64_t fh; /* of the tool's descriptor */
    int fd;
};

struct ticket {
    const struct node *node; /* only to compare with */
    uint64_t number;
    bool can_write;
};

struct doors {
    struct server *server;
    bool is_mounted_read_only;
    _Atomic uint64_t opened;
    pthread_mutex_t mutex;

    /* A connection outlasts its job, until the tool has read the end and closed it. */
    struct connection connections[2 * SERVER_MAX_CLIENTS];
    struct ticket tickets[4 * SERVER_MAX_CLIENTS]; /* the latest */
    size_t ticket_count;
};

/* Whether an open has DOOR_FLAGS; the `fh` for one that has; and whether a file's is such. */
bool doors_are_meant(int open_flags);
uint64_t doors_new_fh(struct doors *doors);
bool is_door_fh(uint64_t fh);

/* For a setxattr() of DOOR_TICKET_XATTR. */
int doors_stamp_ticket(struct doors *doors, const struct node *node, const void *value,
                       size_t size);

/* A call through the door. `parcel` is the reply too. */
struct knock {
    unsigned command;
    uid_t uid;
    uint64_t fh;
    struct node *node;
    uintptr_t argument; /* as it was passed to ioctl() */
    struct door_parcel *parcel;
};

/* Returns what the ioctl does, or -ENOTTY if it is none of the door's. */
int doors_serve(struct doors *doors, struct volume *volume, const struct knock *knock);

/* End the connection of a descriptor, if it has one; and all of them. That cancels their jobs. */
void doors_release(struct doors *doors, uint64_t fh);
void doors_release_all(struct doors *doors);
