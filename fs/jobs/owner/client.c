#include "fs/jobs/owner/client.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "common/path.h"
#include "fs/jobs/dispatch.h"
#include "fs/jobs/onlooker/onlooker.h"
#include "fs/jobs/owner/door.h"
#include "fs/jobs/owner/mounts.h"
#include "fs/jobs/owner/owner.h"
#include "fs/jobs/priority.h"
#include "fs/volume/home/marker.h"

/* See job_drop_pages(). The daemon may be another user's, and must not get a device opened. */
static void reopen(const char *mount, json_object *event)
{
    AUTO_FREE char *inside = json_name(event, "path");
    AUTO_FREE char *path = path_join(mount, inside ? inside : "");
    AUTO_CLOSE int path_fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct statfs fs;
    struct stat st;
    bool is_in_mount = path_fd >= 0 && !fstatfs(path_fd, &fs) && fs.f_type == FUSE_SUPER_MAGIC &&
                       !fstat(path_fd, &st) && S_ISREG(st.st_mode);
    AUTO_CLOSE int fd = is_in_mount ? fd_reopen(path_fd, O_RDONLY) : -1;

    if (fd < 0)
        log_notice("%s: cannot be opened from here; until it next is, programs that have it open "
                   "may read what it held before",
                   quoted(path));
}

static int run_remotely(struct peer *peer, const struct location *location, json_object *request,
                        const struct sink *sink, struct error *error)
{
    int err = wire_send(&peer->wire, request);

    while (!err || err == -EINTR) {
        AUTO_JSON json_object *event = NULL;
        if (sink->cancelled(sink->context))
            wire_hang_up(&peer->wire);
        if ((err = wire_receive(&peer->wire, &event)))
            continue;

        const char *type = json_text(event, "type");
        if (type && !strcmp(type, "exit"))
            return (int)json_int(event, "status") & (JOB_FINDINGS | JOB_TROUBLE);
        if (type && !strcmp(type, "question"))
            err = wire_answer(&peer->wire, event, sink);
        else if (type && !strcmp(type, "reopen") && peer->mountpoint)
            reopen(location->mount ? location->mount : peer->mountpoint, event);
        else if (type)
            sink->emit(sink->context, event);
    }
    return fail(error, err,
                "%s: lost the process that owns it, %lld, before the job's end; run this again",
                quoted(location->root), (long long)peer->pid);
}

/* A long job lets other tools ask about the volume meanwhile. */
static int run_here(struct owner *owner, const struct job_kind *kind, json_object *request,
                    const struct sink *sink)
{
    if (kind->is_long)
        server_start(owner->server, owner->volume, NULL, -1);

    int result = job_run(owner->volume, NULL, request, sink);
    return owner_release(owner) ? result | JOB_TROUBLE : result;
}

static struct wire connect_by_door(const struct location *location)
{
    AUTO_FREE char *top = path_join(location->mount, location->name);
    int fd = door_open(AT_FDCWD, top);
    int err = fd < 0 ? fd : door_connect(fd, location->name);

    if (!err)
        return (struct wire){fd, .is_door = true, .is_trusted_door = mount_is_trusted(top)};
    close_if_open(&fd);
    return (struct wire){err};
}

/*
 * The socket comes first, since it is faster and does not keep the mount busy. In another network
 * namespace anybody could listen at its address, and then the door is the safer way.
 */
static struct wire connect_to_mount(const struct location *location)
{
    struct wire wire = {wire_connect(location->address)};
    uid_t uid;

    if (!location->has_door || (!wire_peer(wire.fd, &uid) && is_root_or_self(uid)))
        return wire;
    wire_close(&wire);
    return connect_by_door(location);
}

static int reach_daemon(const struct location *location, struct peer *peer, struct error *error)
{
    struct wire wire = connect_to_mount(location);
    AUTO_FREE char *top = path_join(location->root, location->name);

    if (wire.fd == -ESTALE)
        return fail(error, wire.fd, "%s: %s; " BIND_AGAIN, quoted(top), error_text(wire.fd));
    if (wire.fd < 0 && !location->has_door)
        return fail(error, wire.fd,
                    "%s: its daemon does not answer. From another network namespace it can be "
                    "reached only by its own mount, and only if it is new enough; mount it again",
                    quoted(top));
    if (wire.fd < 0 && wire.fd != -EAGAIN)
        return fail(error, wire.fd, "%s: %s", quoted(top), error_text(wire.fd));

    int err = peer_greet(wire, top, peer, error);
    if (err == -EAGAIN || err == -ECONNREFUSED)
        return fail(error, err,
                    "%s: its daemon does not answer; it is being unmounted, or has too many jobs",
                    quoted(top));
    return err ? err : -EOWNED;
}

static int reach_owner(const struct location *location, const struct volume_options *options,
                       const struct sink *sink, struct owner *owner, struct peer *peer,
                       struct error *error)
{
    AUTO_FREE char *home = path_join(location->root, HOME_NAME);

    if (location->mount)
        return reach_daemon(location, peer, error);
    if (access(home, X_OK) < 0 && errno == EACCES)
        return fail(error, -EACCES,
                    "%s: %s; run this as the volume's owner, or as root. Other users can check "
                    "files only while it is mounted with allow_other",
                    quoted(home), error_text(-EACCES));
    return owner_acquire(location->root, options, sink, owner, peer, error);
}

/* The owner has its catalog open already, and checks that it is the one that was asked for. */
static void name_catalog(json_object *request, const char *db)
{
    AUTO_FREE char *resolved = realpath(db, NULL);

    json_set_name(request, "db", resolved ? resolved : db);
}

int client_run(const struct location *location, const struct volume_options *options,
               json_object *request, const struct sink *sink, struct error *error)
{
    const struct job_kind *kind = job_find(json_text(request, "job"));
    struct volume_options own = *options;
    struct owner owner = {0};
    struct peer peer = {.wire.fd = -1};
    int result;

    if (location->is_onlooker && (options->create || options->db))
        return fail(
            error, -EPERM,
            "%s: --init and --db are only for the user who mounted the volume, and for root",
            quoted(location->root));
    if (location->is_onlooker)
        return onlooker_run(location->mount, request, sink);
    if (location->mount && !*location->address && options->create)
        return fail(error, -EEXIST, "%s: is a bind mount of part of a volume; leave out --init",
                    quoted(location->root));

    own.access = MAX(own.access, kind->access);
    for (bool told = false;; told = true) {
        if ((result = reach_owner(location, &own, sink, &owner, &peer, error)) != -EOWNED)
            return result ? result : run_here(&owner, kind, request, sink);
        if (peer.mountpoint || !kind->is_long)
            break;

        /* A tool must not be kept alive by another's long job. */
        if (!told)
            log_notice("%s: waiting for process %lld to finish with it", quoted(location->root),
                       (long long)peer.pid);
        peer_close(&peer);
        if (sink->cancelled(sink->context))
            return fail(error, -EINTR, "%s: stopped while waiting", quoted(location->root));
        sleep_ms(200);
    }

    if (kind->takes_priority)
        priority_describe(request);
    if (options->db)
        name_catalog(request, options->db);
    if (options->segment_size || changes_any_setting(&options->changes))
        result =
            fail(error, -EBUSY,
                 "%s: is mounted, so its settings are the mount's; change them with crcfs-ctl set",
                 quoted(location->root));
    else
        result = run_remotely(&peer, location, request, sink, error);
    peer_close(&peer);
    return result;
}
