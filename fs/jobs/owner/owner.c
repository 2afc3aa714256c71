#include "fs/jobs/owner/owner.h"

#include <string.h>
#include <unistd.h>

#include "common/path.h"
#include "fs/volume/home/marker.h"

#define RETRY_MS 10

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

int peer_connect(const char *address, const char *source, struct peer *peer, struct error *error)
{
    AUTO_JSON json_object *hello = NULL;

    *peer = (struct peer){{wire_connect(address)}};
    int err = peer->wire.fd < 0 || !may_own(peer->wire.fd, source) ? -ECONNREFUSED : 0;
    if (!err && wire_receive(&peer->wire, &hello))
        err = -EAGAIN;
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

int owner_acquire(const char *source, const struct volume_options *options, const struct sink *sink,
                  struct owner *owner, struct peer *peer, struct error *error)
{
    int64_t deadline = monotonic_ns() + SILENCE_NS;
    int err;

    while ((err = try_to_own(source, *options, owner, error)) == -EOWNED) {
        AUTO_FREE char *address = volume_owner(source);
        err = peer_connect(address, source, peer, error);
        if (err != -EAGAIN && err != -ECONNREFUSED)
            return err ? err : -EOWNED;
        if (err == -EAGAIN)
            deadline = monotonic_ns() + SILENCE_NS;
        if (sink && sink->cancelled(sink->context))
            return fail(error, -EINTR, "%s: stopped while waiting for its owner", quoted(source));
        if (monotonic_ns() > deadline)
            return fail(error, -ETIMEDOUT,
                        "%s: is in use by a process that cannot be reached, perhaps in another "
                        "container or on another host; run this there",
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
