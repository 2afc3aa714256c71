#include "fs/jobs/owner/callback.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/path.h"
#include "common/text.h"
#include "fs/volume/home/marker.h"
#include "fs/volume/store/descriptor.h"

#define NAME_PREFIX "call-"

/* By way of a descriptor, since an address has no room for a long path. `name` may be empty. */
static struct sockaddr_un address_of(int fd, const char *name)
{
    struct sockaddr_un address = {AF_UNIX};

    snprintf(address.sun_path, sizeof(address.sun_path), "%s%s%s", fd_path(fd).text,
             *name ? "/" : "", name);
    return address;
}

/* The owner waits for a change of mode, as the file is there before anybody listens on it. */
int callback_await(const char *source, int milliseconds)
{
    AUTO_FREE char *home = path_join(source, HOME_NAME);
    AUTO_FREE char *name = xasprintf(NAME_PREFIX "%016llx", (unsigned long long)random_number());
    AUTO_CLOSE int home_fd = open(home, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_un address = address_of(home_fd, name);

    if (home_fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0) {
        unlinkat(home_fd, name, 0); /* a store with no sockets may have made a plain file */
        return -ECONNREFUSED;
    }

    bool is_called = !listen(fd, 1) && !fchmodat(home_fd, name, 0666, AT_SYMLINK_NOFOLLOW) &&
                     poll(&(struct pollfd){fd, POLLIN}, 1, milliseconds) > 0;
    int connected = is_called ? accept4(fd, NULL, NULL, SOCK_CLOEXEC) : -1;
    unlinkat(home_fd, name, 0);
    return connected < 0 ? -ECONNREFUSED : connected;
}

static int is_call(const struct dirent *child)
{
    return after_prefix(child->d_name, NAME_PREFIX) != NULL;
}

/* These were there before the watch. Their tools have been killed, or else will call again. */
static void sweep(int home_fd)
{
    AUTO_FREE struct dirent **calls = NULL;

    for (int count = scandirat(home_fd, ".", &calls, is_call, NULL); count > 0; count--) {
        AUTO_FREE struct dirent *call = calls[count - 1];
        unlinkat(home_fd, call->d_name, 0);
    }
}

int callback_watch(int home_fd)
{
    sweep(home_fd);

    int fd = sys_result(inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
    int err = fd < 0 ? fd : sys_result(inotify_add_watch(fd, fd_path(home_fd).text, IN_ATTRIB));

    if (err < 0)
        close_if_open(&fd);
    return err < 0 ? err : fd;
}

/* It follows no link, and waits for no listener. */
static int connect_to(int home_fd, const char *name)
{
    AUTO_CLOSE int path_fd = openat(home_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct sockaddr_un address = address_of(path_fd, "");
    int fd = path_fd < 0 ? -1 : socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd >= 0 && !connect(fd, (struct sockaddr *)&address, sizeof(address)) &&
        !fcntl(fd, F_SETFL, 0))
        return fd;
    close_if_open(&fd);
    return -1;
}

void callback_answer(int watch_fd, int home_fd, void (*take)(void *context, int fd), void *context)
{
    _Alignas(struct inotify_event) char events[4 * KIB];
    ssize_t size = read(watch_fd, events, sizeof(events));

    for (ssize_t at = 0; at < size;) {
        const struct inotify_event *event = (const void *)(events + at);
        bool is_ours = event->len && after_prefix(event->name, NAME_PREFIX);
        int fd = is_ours ? connect_to(home_fd, event->name) : -1;
        if (is_ours) /* its tool may have been killed */
            unlinkat(home_fd, event->name, 0);
        if (fd >= 0)
            take(context, fd);
        at += (ssize_t)(sizeof(*event) + event->len);
    }
}
