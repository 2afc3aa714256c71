/* crcfs: takes the volume, mounts it, and serves until it is unmounted. */
#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "common/path.h"
#include "fs/jobs/alert.h"
#include "fs/jobs/owner/location.h"
#include "fs/jobs/owner/owner.h"
#include "fs/mount/options.h"
#include "fs/mount/process.h"
#include "tools/cli.h"

#define MAX_THREADS 16

/* How long to wait for a tool that has the volume. */
#define PATIENCE_NS (10 * NS_PER_S)

struct watch {
    const char *mountpoint;
    struct alerter *alerter; /* or NULL */
};

static void tell_finding(void *context, const char *path, const struct finding *finding)
{
    const struct watch *watch = context;
    AUTO_FREE char *full = path_join(watch->mountpoint, path);
    const struct range *first = ranges_next(&finding->ranges, 0);

    log_error("%s: %s, from byte %llu; put it right with: crcfs-ctl repair %s [--from COPY]; or "
              "keep it as it is with: crcfs-ctl accept %s",
              quoted(full), state_name(finding->state),
              first ? (unsigned long long)first->start : 0, quoted(full), quoted(full));
    if (watch->alerter) {
        AUTO_JSON json_object *event = file_event(NULL, path, 0, finding->state, &finding->ranges);
        json_set_name(event, "volume", watch->mountpoint);
        alerter_add(watch->alerter, event);
    }
}

/* libfuse gives some lines in pieces. */
static void PRINTF_LIKE(2, 0)
    log_for_libfuse(enum fuse_log_level level, const char *format, va_list args)
{
    static _Thread_local struct error line;
    size_t held = strlen(line.text);

    (void)level;
    vsnprintf(line.text + held, sizeof(line.text) - held, format, args);

    size_t length = strcspn(line.text, "\n");
    if (line.text[length] || length == sizeof(line.text) - 1) {
        log_error("%.*s", (int)length, line.text);
        line.text[0] = '\0';
    }
}

static int resolve_directory(const char *path, char **resolved, struct error *error)
{
    struct stat st;
    int err = !(*resolved = realpath(path, NULL)) || stat(*resolved, &st) < 0 ? -errno
              : S_ISDIR(st.st_mode)                                           ? 0
                                                                              : -ENOTDIR;

    if (err == -ENOTCONN)
        return fail(error, err,
                    "%s: holds a mount whose daemon has died; clear it with: fusermount3 -u %s",
                    quoted(path), quoted(path));

    AUTO_FREE char *address = err ? NULL : mount_address(*resolved);
    if (address)
        return fail(error, -EBUSY, "%s: is a crcfs mount already", quoted(path));
    return err ? fail(error, err, "%s: %s", quoted(path), error_text(err)) : 0;
}

static int take_volume(const char *source, const struct volume_options *options,
                       struct owner *owner, struct error *error)
{
    int64_t deadline = monotonic_ns() + PATIENCE_NS;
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
        peer_close(&peer);
        if (give_up)
            break;
        sleep_ms(100);
    }
    return err;
}

static int serve(struct mount *mount, struct owner *owner, int ready_fd, struct error *error)
{
    struct fuse_session *session = mount->session;

    mount->volume = owner->volume;
    mount->namespace = volume_namespace(owner->volume);
    mount->root = volume_root(owner->volume);
    mount->address = server_address(owner->server);
    if (fuse_set_signal_handlers(session) || fuse_session_mount(session, mount->mountpoint))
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

static int run(struct options *options, const char *source, const char *mountpoint,
               struct error *error)
{
    const char *inside = path_below(mountpoint, source);
    struct mount mount = {.mountpoint = mountpoint,
                          .shared = options->allow_other,
                          .list_xattrs = options->list_xattrs,
                          .no_atime = options->no_atime,
                          .no_diratime = options->no_atime || options->no_diratime,
                          .max_read = options->max_read,
                          .restrictions = options->restrictions,
                          .view = options->view,
                          .may_bypass = options->direct_writes && bypass_is_possible(),
                          .bypass_mutex = PTHREAD_MUTEX_INITIALIZER,
                          .listener = {!options->no_poll, PTHREAD_MUTEX_INITIALIZER}};
    struct owner owner;

    if (inside && *inside)
        return fail(error, -EINVAL,
                    "%s: is inside the source; mount elsewhere, or on the source itself",
                    quoted(options->mountpoint));

    int ready_fd = options->foreground ? -1 : process_detach();
    process_set_rights();
    mount.session = fuse_session_new(&options->fuse, &operations, sizeof(operations), &mount);
    if (!mount.session)
        return fail(error, -EINVAL, "crcfs --help lists the options");

    struct watch watch = {mountpoint};
    if (options->alert)
        watch.alerter = alerter_open(options->alert, options->alert_timeout);
    options->volume.on_finding = tell_finding;
    options->volume.context = &watch;
    options->volume.stopping = (struct cancel){has_exited, mount.session};
    int err = take_volume(source, &options->volume, &owner, error);
    if (!err) {
        err = serve(&mount, &owner, ready_fd, error);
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

static int keep_restrictions(struct options *options, const char *source, struct error *error)
{
    unsigned long needed;
    int err = restrictions_of_source(source, &needed, error);

    if (err)
        return err;
    if (view_overrides(&options->view)) /* or the owner that is shown would gain, or lend, rights */
        needed |= ST_NOSUID | ST_NODEV;
    usual_options_finish(options, source, needed);
    return 0;
}

int main(int argc, char **argv)
{
    AUTO_FREE char *source = NULL;
    AUTO_FREE char *mountpoint = NULL;
    struct options options;
    struct error error;

    fuse_set_log_func(log_for_libfuse);
    options_parse(argc, argv, &options);

    int err = resolve_directory(options.source, &source, &error);
    if (!err)
        err = resolve_directory(options.mountpoint, &mountpoint, &error);
    if (!err)
        err = keep_restrictions(&options, source, &error);
    if (!err)
        err = run(&options, source, mountpoint, &error);
    if (err)
        log_error("%s", error.text);
    options_free(&options);
    return err ? EXIT_TROUBLE : 0;
}
