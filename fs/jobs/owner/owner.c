#include "fs/jobs/owner/owner.h"

#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "common/path.h"
#include "fs/jobs/owner/callback.h"
#include "fs/volume/home/marker.h"

#define RETRY_MS 10

/* A shorter wait for an owner is not worth a message. */
#define QUIET_MS 1000

/* An owner that is starting or finishing does not answer either, so a call back comes second. */
#define CALL_AFTER_MS 100
#define CALL_WAIT_MS 250

/* How long the lock may be held with nobody listening. */
#define SILENCE_NS (60 * NS_PER_S)

/* Anyone can listen on the address of a process that has died. */
static bool may_own(int fd, const char *source)
{
    AUTO_FREE char *home = path_join(source, HOME_NAME);
    struct stat st;
    uid_t uid;

    return !wire_peer(fd, &uid) &&
           (uid == 0 || uid == geteuid() || lstat(home, &st) < 0 || uid == st.st_uid);
}

/* Passes on a connected socket, or else closes it and returns -ECONNREFUSED. */
static int if_trusted(int fd, const char *source)
{
    if (fd >= 0 && may_own(fd, source))
        return fd;
    close_if_open(&fd);
    return -ECONNREFUSED;
}

int peer_greet(struct wire wire, const char *source, struct peer *peer, struct error *error)
{
    AUTO_JSON json_object *hello = NULL;

    *peer = (struct peer){wire};
    int err = wire.fd < 0 ? -ECONNREFUSED : wire_receive(&peer->wire, &hello) ? -EAGAIN : 0;
    if (!err && json_text(hello, "message"))
        err = fail(error, -EACCES, "%s: %s", quoted(source), json_text(hello, "message"));
    if (err) {
        peer_close(peer);
        return err;
    }
    peer->pid = json_int(hello, "pid");
    peer->mountpoint = json_name(hello, "mountpoint");
    return 0;
}

int peer_connect(const char *address, const char *source, struct peer *peer, struct error *error)
{
    return peer_greet((struct wire){if_trusted(wire_connect(address), source)}, source, peer,
                      error);
}

void peer_close(struct peer *peer)
{
    wire_close(&peer->wire);
    free(peer->mountpoint);
    peer->mountpoint = NULL;
}

static int try_to_own(const char *source, struct volume_options options, struct owner *owner,
                      struct error *error)
{
    int err = server_open(&owner->server);

    if (err)
        return fail(error, err, "cannot make a socket: %s", error_text(err));
    options.address = server_address(owner->server);
    if ((err = volume_open(source, &options, &owner->volume, error)))
        server_close(owner->server);
    return err;
}

/* A wait for the process that has a volume. */
struct wait {
    const char *source;
    int64_t since;
    bool told;
};

static int waited_ms(const struct wait *wait)
{
    return (int)MIN((monotonic_ns() - wait->since) / NS_PER_MS, INT32_MAX);
}

static int await_hello(struct wait *wait, struct peer *peer, struct error *error)
{
    AUTO_FREE char *address = volume_owner(wait->source);
    int fd = if_trusted(wire_connect(address), wait->source);

    if (fd < 0 && waited_ms(wait) >= CALL_AFTER_MS)
        fd = if_trusted(callback_await(wait->source, CALL_WAIT_MS), wait->source);

    bool is_silent =
        fd < 0 ? waited_ms(wait) >= QUIET_MS : poll(&(struct pollfd){fd, POLLIN}, 1, QUIET_MS) == 0;
    if (is_silent && !wait->told)
        log_notice("%s: waiting for another process to finish with it", quoted(wait->source));
    wait->told |= is_silent;
    return peer_greet((struct wire){fd}, wait->source, peer, error);
}

int owner_acquire(const char *source, const struct volume_options *options, const struct sink *sink,
                  struct owner *owner, struct peer *peer, struct error *error)
{
    struct wait wait = {source, monotonic_ns()};
    int64_t deadline = wait.since + SILENCE_NS;
    int err;

    while ((err = try_to_own(source, *options, owner, error)) == -EOWNED) {
        err = await_hello(&wait, peer, error);
        if (err != -EAGAIN && err != -ECONNREFUSED)
            return err ? err : -EOWNED;
        if (err == -EAGAIN)
            deadline = monotonic_ns() + SILENCE_NS;
        if (sink && sink->cancelled(sink->context))
            return fail(error, -EINTR, "%s: stopped while waiting for its owner", quoted(source));
        if (monotonic_ns() > deadline)
            return fail(error, -ETIMEDOUT,
                        "%s: is in use by a process that cannot be reached from here, perhaps on "
                        "another host; run this there or, if it is mounted, on the mountpoint",
                        quoted(source));
        sleep_ms(RETRY_MS);
    }
    return err;
}

/* The socket closes last: until then, those who come wait on it. */
int owner_release(struct owner *owner)
{
    server_stop(owner->server);

    int err = volume_close(owner->volume);
    server_close(owner->server);
    return err;
}
