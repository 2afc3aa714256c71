/*
 * The door: a tool's way to the daemon through the mount itself, by ioctls on an open file or
 * directory. It works wherever the mount can be seen, in any namespace, and the kernel vouches for
 * three things: who calls, that they may read the file, and which file it is.
 *
 * The daemon's own user and root get a *connection*, which carries all that the socket does, for
 * the tree below the descriptor; confine.h has the rules. Anybody may *ask* about the one file that
 * they have open; ../onlooker/answer.h has the answers. No call waits for the other end.
 */
#pragma once

#include <fcntl.h>
#include <sys/ioctl.h>

#include "common/util.h"

/* Every file and directory has this, and reading it takes no right. It says what the caller is. */
#define DOOR_XATTR "system.crcfs.caller"
#define DOOR_OWNER "owner"
#define DOOR_ONLOOKER "onlooker"

/* A file or directory that a scrub passes over has this, which takes no right either. */
#define DOOR_SKIP_XATTR "system.crcfs.skip"
#define DOOR_SKIP_IGNORED "ignored"
#define DOOR_SKIP_VOLUME "volume"

/*
 * To connect takes a *ticket*: a random, odd number that the tool has passed as the very argument
 * of this ioctl. A file system stacked on the mount, such as bindfs, makes its users' calls under
 * its own uid, but it can pass on only a buffer of its own, whose address is even. So nobody gets a
 * ticket through it.
 */
#define DOOR_TICKET _IO(0xcf, 8)

static inline bool is_ticket(uintptr_t number)
{
    return number & 1;
}

/*
 * An ioctl does not show whether it came through a read-only mount, but an attribute cannot be set
 * through one. So the tool then sets this to its ticket, as a uint64_t.
 */
#define DOOR_TICKET_XATTR "system.crcfs.ticket"

/*
 * An open with these flags is checked as any other for reading, but leaves the file and its record
 * alone, so it works for a damaged one too. It is good for the ioctls below and for nothing else.
 * No program has another use for this mixture.
 */
#define DOOR_FLAGS (O_RDONLY | O_SYNC | O_ASYNC | O_NONBLOCK)

/* An ioctl carries less than 16 KiB. */
#define DOOR_DATA_SIZE (16 * KIB - 16)

struct door_parcel {
    uint64_t number;
    char data[DOOR_DATA_SIZE];
};

/* Each returns the count of bytes that it took or gave. A full or empty connection is EAGAIN. */
#define DOOR_CONNECT _IOW(0xcf, 1, struct door_parcel)  /* a ticket, and the name in `data` */
#define DOOR_SEND _IOW(0xcf, 2, struct door_parcel)     /* `number` bytes of `data` */
#define DOOR_RECEIVE _IOWR(0xcf, 3, struct door_parcel) /* up to `number` bytes, into `data` */
#define DOOR_HANG_UP _IO(0xcf, 4)                       /* as shutdown(SHUT_WR) */

/* These give one JSON object, in `data`. The last takes an offset in `number`. */
#define DOOR_SHOW _IOR(0xcf, 5, struct door_parcel)
#define DOOR_RECORD _IOR(0xcf, 6, struct door_parcel)
#define DOOR_CHECK _IOWR(0xcf, 7, struct door_parcel)

/* ---- The tool's side. Errors are negative errnos. ---- */

/* Opens a file or directory with DOOR_FLAGS, following no link at the end. */
int door_open(int dir_fd, const char *path);

/* `name` is what the tool calls a file, or "". -EAGAIN if the daemon has too many. */
int door_connect(int fd, const char *name);

/* As write() and read() on a socket that blocks: a signal gives -EINTR. */
ssize_t door_send(int fd, const void *data, size_t size);
ssize_t door_receive(int fd, void *data, size_t size);
void door_hang_up(int fd);
