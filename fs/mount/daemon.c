#include "fs/mount/daemon.h"

#include <string.h>
#include <sys/sysmacros.h>

#include "common/path.h"
#include "fs/jobs/alert.h"
#include "fs/jobs/owner/owner.h"
#include "fs/mount/process.h"

/* How long to wait for a tool that has the volume. */
#define PATIENCE_NS (10 * NS_PER_S)

struct watch {
    const char *mountpoint;
    struct alerter *alerter;      /* or NULL */
    _Atomic uint64_t last_folder; /* a hash of the missing one that was logged last */
};

static void log_finding(const struct watch *watch, const char *path, const char *what)
{
    AUTO_FREE char *full = path_join(watch->mountpoint, path);

    log_error("%s: %s; put it right with: crcfs-ctl repair %s [--from COPY]; or keep it as it is "
              "with: crcfs-ctl accept %s",
              quoted(full), what, quoted(full), quoted(full));
}

static void log_healed(const struct watch *watch, const char *path, const struct finding *healed)
{
    AUTO_FREE char *full = path_join(watch->mountpoint, path);
    const struct ranges *ranges = &healed->ranges;
    AUTO_FREE char *more =
        ranges->count > 1 ? xasprintf(" and %zu more ranges", ranges->count - 1) : NULL;

    log_error("%s: healed bytes %llu-%llu%s, from %s", quoted(full),
              (unsigned long long)ranges->items[0].start,
              (unsigned long long)ranges->items[0].end - 1, more ? more : "", healed->source);
}

static void tell_finding(void *context, const char *path, const char *where,
                         const struct finding *finding)
{
    struct watch *watch = context;
    const struct range *first = ranges_next(&finding->ranges, 0);
    uint64_t folder =
        where && finding->state == STATE_MISSING ? hash_key(0, where, strlen(where)) : 0;
    AUTO_FREE char *what = xasprintf(
        "%s, from byte %llu%s%s%s", state_name(finding->state),
        first ? (unsigned long long)first->start : 0, where ? ", on " : "",
        where ? quoted(where) : "",
        finding->mendable ? "; it is served right, but not written back, and repair can mend it"
                          : "");

    if (finding->state == STATE_HEALED)
        log_healed(watch, path, finding);
    else if (!folder)
        log_finding(watch, path, what);
    else if (atomic_exchange(&watch->last_folder, folder) != folder)
        log_finding(watch, where, "missing, the whole folder");
    if (watch->alerter) {
        AUTO_JSON json_object *event = file_event(NULL, path, 0, finding->state, finding);
        file_event_locate(event, finding->state, where);
        json_set_name(event, "volume", watch->mountpoint);
        alerter_add(watch->alerter, event);
    }
}

static int take_volume(const char *source, const struct volume_options *options,
                       struct owner *owner, struct error *error)
{
    int64_t deadline = monotonic_ns() + PATIENCE_NS;
    bool told = false;
    struct peer peer;
    int err;

    while ((err = owner_acquire(source, options, NULL, owner, &peer, error)) == -EOWNED) {
        bool give_up = peer.mountpoint || monotonic_ns() > deadline;
        if (peer.mountpoint)
            fail(error, err, "%s: is mounted already, at %s; for a second view, use mount --bind",
                 quoted(source), quoted(peer.mountpoint));
        else
            fail(error, err,
                 "%s: is being scrubbed by process %lld; stop that, or mount it afterwards",
                 quoted(source), (long long)peer.pid);
        if (!give_up && !told)
            log_notice("%s: waiting up to %lld s for process %lld to finish with it",
                       quoted(source), PATIENCE_NS / NS_PER_S, (long long)peer.pid);
        told = true;
        peer_close(&peer);
        if (give_up)
            break;
        sleep_ms(100);
    }
    return err;
}

/* `target` is the mountpoint, or the /dev/fd/N of a mount that is there already. */
static int serve(struct mount *mount, const char *target, struct owner *owner, int ready_fd,
                 struct error *error)
{
    struct fuse_session *session = mount->session;

    mount->volume = owner->volume;
    mount->namespace = volume_namespace(owner->volume);
    mount->root = volume_root(owner->volume);
    mount->doors.server = owner->server;
    mount->address = server_address(owner->server);
    if (fuse_set_signal_handlers(session) || fuse_session_mount(session, target))
        return fail(error, -EIO, "%s: cannot mount there", quoted(mount->mountpoint));

    struct statx x; /* asking for nothing sends no request, which nobody would answer yet */
    if (statx(AT_FDCWD, mount->mountpoint, AT_STATX_DONT_SYNC, 0, &x) == 0)
        mount->device = makedev(x.stx_dev_major, x.stx_dev_minor);

    int err = channel_attach(mount);
    if (!err)
        err =
            server_start(owner->server, owner->volume, mount->mountpoint, fuse_session_fd(session));
    if (!err) {
        struct fuse_loop_config *config = fuse_loop_cfg_create();
        if (ready_fd >= 0)
            process_ready(ready_fd);
        fuse_loop_cfg_set_max_threads(config, MAX_THREADS);
        err = MIN(fuse_session_loop_mt(session, config), 0); /* above 0 is a signal */
        fuse_loop_cfg_destroy(config);
    }
    doors_release_all(&mount->doors);
    server_stop(owner->server);
    fuse_session_unmount(session);
    return err ? fail(error, err, "%s: cannot go on serving: %s", quoted(mount->mountpoint),
                      error_text(err))
               : 0;
}

static bool has_exited(void *session)
{
    return fuse_session_exited(session);
}

static struct mount mount_for(const struct options *options, const struct handed *handed,
                              const char *mountpoint)
{
    bool shared = options->allow_other || handed->allow_other;

    return (struct mount){
        .mountpoint = mountpoint,
        .shared = shared,
        .acts_as_callers = shared && process_can_act_as_others(),
        .guards_root = handed->allow_other && !handed->default_permissions,
        .list_xattrs = options->list_xattrs,
        .no_atime = options->no_atime,
        .no_diratime = options->no_atime || options->no_diratime,
        .max_read = options->max_read,
        .restrictions = handed->point ? handed->restrictions : options->restrictions,
        .view = options->view,
        .may_bypass = options->direct_writes && bypass_is_possible(),
        .doors.is_mounted_read_only = options->volume.read_only,
        .doors.mutex = PTHREAD_MUTEX_INITIALIZER,
        .bypass_mutex = PTHREAD_MUTEX_INITIALIZER,
    };
}

int daemon_run(struct options *options, const struct handed *handed, const char *source,
               const char *mountpoint, struct error *error)
{
    const char *inside = path_below(mountpoint, source);
    struct mount mount = mount_for(options, handed, mountpoint);
    struct owner owner;

    if (inside && *inside)
        return fail(error, -EINVAL,
                    "%s: is inside the source; mount elsewhere, or on the source itself",
                    quoted(handed->point ? mountpoint : options->mountpoint));

    int ready_fd = options->foreground ? -1 : process_detach();
    process_set_rights();
    mount.session = fuse_session_new(&options->fuse, &operations, sizeof(operations), &mount);
    if (!mount.session)
        return fail(error, -EINVAL, "crcfs --help lists the options");

    struct watch watch = {mountpoint};
    if (options->alert)
        watch.alerter = alerter_open(options->alert, options->alert_timeout);
    options->volume.mountpoint = mountpoint;
    options->volume.on_finding = tell_finding;
    options->volume.context = &watch;
    options->volume.stopping = (struct cancel){has_exited, mount.session};
    int err = take_volume(source, &options->volume, &owner, error);
    if (!err) {
        mount.listener = listener_open(!options->no_poll);
        err = serve(&mount, handed->point ? options->mountpoint : mountpoint, &owner, ready_fd,
                    error);
        listener_close(mount.listener);
        int unsaved = owner_release(&owner);
        if (unsaved && !err)
            err = fail(error, unsaved, "%s: was not closed cleanly", quoted(source));
        fuse_remove_signal_handlers(mount.session);
    }
    fuse_session_destroy(mount.session);
    bypass_end(&mount);
    if (watch.alerter)
        alerter_close(watch.alerter);
    return err;
}
