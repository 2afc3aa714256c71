#include "fs/jobs/owner/door.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/xattr.h>
#include <time.h>

/* A call that waited in the daemon would keep one of its few threads, so the tool looks again. */
#define FIRST_PAUSE_NS (20 * NS_PER_US)
#define LONGEST_PAUSE_NS (50 * NS_PER_MS)

int door_open(int dir_fd, const char *path)
{
    return sys_result(openat(dir_fd, path, DOOR_FLAGS | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC));
}

int door_connect(int fd, const char *name)
{
    struct door_parcel parcel = {(uintptr_t)random_number() | 1};

    if (ioctl(fd, DOOR_TICKET, (uintptr_t)parcel.number) < 0)
        return -errno;
    fsetxattr(fd, DOOR_TICKET_XATTR, &parcel.number, sizeof(parcel.number), 0);
    snprintf(parcel.data, sizeof(parcel.data), "%s", name);
    return sys_result(ioctl(fd, DOOR_CONNECT, &parcel));
}

static int call_until_ready(int fd, unsigned long command, struct door_parcel *parcel)
{
    for (long pause = FIRST_PAUSE_NS;; pause = MIN(pause + pause / 2, LONGEST_PAUSE_NS)) {
        int count = sys_result(ioctl(fd, command, parcel));
        if (count != -EAGAIN)
            return count;
        if (nanosleep(&(struct timespec){.tv_nsec = pause}, NULL) < 0)
            return -errno;
    }
}

ssize_t door_send(int fd, const void *data, size_t size)
{
    struct door_parcel parcel = {MIN(size, DOOR_DATA_SIZE)};

    memcpy(parcel.data, data, parcel.number);
    return call_until_ready(fd, DOOR_SEND, &parcel);
}

ssize_t door_receive(int fd, void *data, size_t size)
{
    struct door_parcel parcel = {MIN(size, DOOR_DATA_SIZE)};
    int count = call_until_ready(fd, DOOR_RECEIVE, &parcel);

    if (count > (int)MIN(size, DOOR_DATA_SIZE)) /* the daemon may be another user's */
        return -EPROTO;
    memcpy(data, parcel.data, (size_t)MAX(count, 0));
    return count;
}

void door_hang_up(int fd)
{
    ioctl(fd, DOOR_HANG_UP);
}
