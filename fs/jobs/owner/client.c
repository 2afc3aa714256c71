#include "fs/jobs/owner/client.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/vfs.h>

#include "common/path.h"
#include "fs/jobs/dispatch.h"
#include "fs/jobs/owner/owner.h"
#include "fs/jobs/priority.h"

/* See job_drop_pages(). The daemon may be another user's, and must not get a device opened. */
static void reopen(const struct peer *peer, json_object *event)
{
    AUTO_FREE char *inside = json_name(event, "path");
    AUTO_FREE char *path = path_join(peer->mountpoint, inside ? inside : "");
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

static int run_remotely(struct peer *peer, const char *root, json_object *request,
                        const struct sink *sink, struct error *error)
{
    int err = wire_send(&peer->wire, request);

    while (!err || err == -EINTR) {
        AUTO_JSON json_object *event = NULL;
        if (sink->cancelled(sink->context))
            shutdown(peer->wire.fd, SHUT_WR);
        if ((err = wire_receive(&peer->wire, &event)))
            continue;

        const char *type = json_text(event, "type");
        if (type && !strcmp(type, "exit"))
            return (int)json_int(event, "status") & (JOB_FINDINGS | JOB_TROUBLE);
        if (type && !strcmp(type, "question"))
            err = wire_answer(&peer->wire, event, sink);
        else if (type && !strcmp(type, "reopen") && peer->mountpoint)
            reopen(peer, event);
        else if (type)
            sink->emit(sink->context, event);
    }
    return fail(error, err,
                "%s: lost the process that owns it, %lld, before the job's end; run this again",
                quoted(root), (long long)peer->pid);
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

static int reach_owner(const struct location *location, const struct volume_options *options,
                       const struct sink *sink, struct owner *owner, struct peer *peer,
                       struct error *error)
{
    if (!location->address)
        return owner_acquire(location->root, options, sink, owner, peer, error);

    int err = peer_connect(location->address, location->root, peer, error);
    if (err == -EAGAIN || err == -ECONNREFUSED)
        return fail(error, err,
                    "%s: its daemon does not answer; it is being unmounted, has too many jobs, or "
                    "is in another network namespace",
                    quoted(location->root));
    return err ? err : -EOWNED;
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
    struct peer peer;
    int result;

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
        result = run_remotely(&peer, location->root, request, sink, error);
    peer_close(&peer);
    return result;
}
