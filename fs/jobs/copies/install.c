#include "fs/jobs/copies/install.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#include "common/path.h"
#include "db/snapshot.h"
#include "fs/jobs/owner/owner.h"
#include "fs/volume/home/marks.h"

#define RETRY_MS 10
#define PATIENCE_NS (60 * NS_PER_S)

/* What root makes in a user's volume must stay that user's to open. */
static int give_to_owner(const struct install *install, int dir_fd, const char *name)
{
    struct stat home;

    if (geteuid() != 0 || fstat(install->home_fd, &home) < 0 || home.st_uid == 0)
        return 0;
    return sys_result(
        fchownat(dir_fd, name, home.st_uid, home.st_gid, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH));
}

static int open_lock(const struct install *install, int dir_fd, const char *name)
{
    int flags = O_RDWR | O_NOFOLLOW | O_CLOEXEC;
    int fd = openat(dir_fd, name, flags | O_CREAT | O_EXCL, 0600);

    if (fd >= 0)
        give_to_owner(install, dir_fd, name);
    return fd >= 0 ? fd : sys_result(errno == EEXIST ? openat(dir_fd, name, flags) : -1);
}

/* Waits for a daemon that has just been unmounted, and for no other owner. */
static int lock_volume(struct install *install, struct error *error)
{
    int64_t deadline = monotonic_ns() + PATIENCE_NS;

    if ((install->lock_fd = open_lock(install, install->home_fd, LOCK_NAME)) < 0)
        return fail_with(error, install->lock_fd, install->root);
    while (flock(install->lock_fd, LOCK_EX | LOCK_NB) < 0 ||
           (flock(install->home_fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)) {
        if (errno != EWOULDBLOCK)
            return fail_with(error, -errno, install->root);

        AUTO_FREE char *address = volume_owner(install->root);
        struct peer peer;
        int err = peer_connect(address, install->root, &peer, error);
        if (!err && peer.mountpoint)
            fail(error, 0, "%s: is mounted at %s; unmount it to replace its catalog",
                 quoted(install->root), quoted(peer.mountpoint));
        else
            fail(error, 0, "%s: is in use by another process; run this again when that has ended",
                 quoted(install->root));
        peer_close(&peer);
        if ((err != -EAGAIN && err != -ECONNREFUSED) || monotonic_ns() > deadline)
            return -EBUSY;
        sleep_ms(RETRY_MS);
    }
    return 0;
}

static int open_home(struct install *install, struct error *error)
{
    AUTO_FREE char *home = path_join(install->root, HOME_NAME);

    if ((install->root_fd = open(install->root, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return fail_with(error, -errno, install->root);
    install->made_home = mkdirat(install->root_fd, HOME_NAME, 0700) == 0;
    if ((!install->made_home && errno != EEXIST) ||
        (install->home_fd = openat(install->root_fd, HOME_NAME,
                                   O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)) < 0)
        return fail_with(error, -errno, home);
    return 0;
}

/* As in home_open(): one user's marker must not turn root on a file of another's. */
static bool may_follow_marker(const struct install *install)
{
    struct stat home, st;

    return !fstat(install->home_fd, &home) &&
           (home.st_uid == 0 || home.st_uid == geteuid() ||
            (!fstat(install->dir_fd, &st) && st.st_uid == home.st_uid));
}

static int locate(struct install *install, const char *db, bool at_home, struct error *error)
{
    bool follows = !db && !at_home && install->has_marker;
    AUTO_FREE char *path = db ? xstrdup(db)
                              : marker_catalog_path(install->root, follows ? install->marker.catalog
                                                                           : DEFAULT_CATALOG);
    AUTO_FREE char *given_dir = path_directory(path);
    AUTO_FREE char *dir = realpath(given_dir, NULL);
    struct stat st;

    if (!dir || (install->dir_fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return fail(error, -errno, "%s: %s; give the catalog another place with --db", quoted(path),
                    strerror(errno));
    install->catalog_path = path_join(dir, basename(path));
    install->followed_marker = follows && !path_below(dir, install->root);
    if (!lstat(install->catalog_path, &st) && !S_ISREG(st.st_mode))
        return fail(error, -EINVAL, "%s: the catalog must be a plain file", quoted(path));
    if (follows && !may_follow_marker(install))
        return fail(error, -EPERM,
                    "%s: is not in a directory of the owner of the marker that names it; if it is "
                    "the right place, name it with --db",
                    quoted(path));

    AUTO_FREE char *home = path_join(install->root, HOME_NAME);
    AUTO_FREE char *lock = xasprintf("%s-lock", basename(path));
    if (!strcmp(dir, home))
        return 0;
    if ((install->catalog_lock_fd = open_lock(install, install->dir_fd, lock)) < 0)
        return fail_with(error, install->catalog_lock_fd, path);
    return flock(install->catalog_lock_fd, LOCK_EX | LOCK_NB) < 0
               ? fail(error, -EBUSY,
                      "%s: is in use by another volume; name another place with --db", quoted(path))
               : 0;
}

int install_begin(struct install *install, const char *root, const char *db, bool at_home,
                  struct error *error)
{
    *install = (struct install){xstrdup(root), NULL, -1, -1, -1, -1, -1};

    int err = open_home(install, error);
    if (err || (err = lock_volume(install, error)))
        return err;
    install->has_marker = !marker_read(install->home_fd, MARKER_NAME, &install->marker);
    err = locate(install, db, at_home, error);
    if (err)
        return err;
    err = rescue_finish(install->dir_fd, basename(install->catalog_path)); /* of a killed one */
    return err ? fail_with(error, err, install->catalog_path) : 0;
}

/* By a name at the top that both have. An empty directory, such as lost+found, shows nothing. */
static bool resembles(int root_fd, struct catalog *catalog)
{
    struct entry entry = {0};
    bool is_empty = true;
    struct stat st;

    while (!catalog_next_child(catalog, ROOT_RECORD, &entry)) {
        if (entry.is_dir && catalog_next_child(catalog, entry.id, &(struct entry){0}))
            continue;
        if (!fstatat(root_fd, entry.name, &st, AT_SYMLINK_NOFOLLOW) &&
            S_ISDIR(st.st_mode) == entry.is_dir)
            return true;
        is_empty = false;
    }
    return is_empty;
}

/* Whether our marker is a copy, and the catalog that it names is still the original's. */
static bool is_originals(const struct install *install, const struct settings *settings)
{
    AUTO_FREE char *path = path_join(settings->source, MARKER_PATH);
    struct marker original;

    return install->followed_marker && strcmp(settings->source, install->root) != 0 &&
           !marker_read(AT_FDCWD, path, &original) &&
           !strcmp(original.catalog, install->marker.catalog);
}

int install_check(const struct install *install, struct catalog *catalog, struct error *error)
{
    struct settings settings;
    int err = catalog_get_settings(catalog, &settings);

    if (err)
        return fail(error, err, "%s", error_text(err));
    if (install->has_marker && strcmp(install->marker.id, settings.id) != 0)
        return fail(error, -EXDEV,
                    "%s: is another volume than the one, %s, that this catalog is of; to give it "
                    "this catalog all the same, first move its " HOME_NAME " away",
                    quoted(install->root), quoted(settings.source));
    if (!install->has_marker && !resembles(install->root_fd, catalog))
        return fail(error, -EXDEV,
                    "%s: has none of the names at the top of %s, so it is no copy of that tree; "
                    "name the copy's root, or for a backup a file",
                    quoted(install->root), quoted(settings.source));
    if (is_originals(install, &settings))
        return fail(error, -EXDEV,
                    "%s: is a copy of %s, and names that volume's catalog; give it one of its own "
                    "with --db",
                    quoted(install->root), quoted(settings.source));
    return 0;
}

static char *unused_name(int dir_fd, const char *name)
{
    time_t now = time(NULL);
    char stamp[32];

    strftime(stamp, sizeof(stamp), "%Y%m%dT%H%M%SZ", gmtime_r(&now, &(struct tm){0}));
    char *unused = xasprintf("%s.replaced-%s", name, stamp);
    for (unsigned n = 2; !faccessat(dir_fd, unused, F_OK, AT_SYMLINK_NOFOLLOW); n++) {
        free(unused);
        unused = xasprintf("%s.replaced-%s.%u", name, stamp, n);
    }
    return unused;
}

/* The files that hold a catalog's content. */
static const char *const parts[] = {"", "-wal", "-journal"};

static int remove_parts(int dir_fd, const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
        AUTO_FREE char *part = xasprintf("%s%s", name, parts[i]);
        if (unlinkat(dir_fd, part, 0) < 0 && errno != ENOENT)
            return -errno;
    }
    return 0;
}

static int set_aside(int dir_fd, const char *name, const char *aside, bool by_links)
{
    int err = remove_parts(dir_fd, aside);

    for (size_t i = 0; i < ARRAY_SIZE(parts) && !err; i++) {
        AUTO_FREE char *from = xasprintf("%s%s", name, parts[i]);
        AUTO_FREE char *to = xasprintf("%s%s", aside, parts[i]);
        err = sys_result(by_links ? linkat(dir_fd, from, dir_fd, to, 0)
                                  : renameat(dir_fd, from, dir_fd, to));
        err = err == -ENOENT ? 0 : err;
    }
    return err ? err : sync_directory(dir_fd);
}

/*
 * A catalog and its WAL cannot be replaced in one rename, so this takes the steps of db/rescue.c:
 * the old one is whole until the draft has its interim name, and from then on the draft counts.
 * The old one gets its second name before that or, on a store with no hard links, after it.
 */
static int replace(int dir_fd, const char *name, struct tempfile *draft, const char *aside)
{
    AUTO_FREE char *rescued = xasprintf("%s" RESCUED_SUFFIX, name);
    bool is_linked = aside && !set_aside(dir_fd, name, aside, true);
    int err = tempfile_keep(draft, rescued);

    if (err && aside && faccessat(dir_fd, rescued, F_OK, 0) < 0)
        remove_parts(dir_fd, aside);
    if (!err && aside && !is_linked)
        err = set_aside(dir_fd, name, aside, false);
    return err ? err : rescue_finish(dir_fd, name);
}

/* A catalog that has been at work may hold what no other does; an untouched backup does not. */
static bool has_been_used(int dir_fd, const char *name)
{
    AUTO_CLOSE int fd = openat(dir_fd, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);

    return fd >= 0 && is_in_wal_mode(fd);
}

/* Where the catalog `name` is to be kept, or NULL. Nightly backups must not pile them up. */
static char *name_aside(const struct install *install, const char *name, bool keep)
{
    if ((keep || !install->has_marker) && !faccessat(install->dir_fd, name, F_OK, 0))
        return unused_name(install->dir_fd, name);
    return has_been_used(install->dir_fd, name) ? xasprintf("%s.previous", name) : NULL;
}

int install_finish(struct install *install, struct tempfile *draft, const char *id, bool keep,
                   char **kept, struct error *error)
{
    const char *name = basename(install->catalog_path);
    AUTO_FREE char *aside = name_aside(install, name, keep);
    struct marker marker = marker_make(id, install->root, install->catalog_path);
    int err = give_to_owner(install, draft->fd, "");

    *kept = aside ? xasprintf("%s%s", install->catalog_path, aside + strlen(name)) : NULL;
    if (!err)
        err = replace(install->dir_fd, name, draft, aside);
    if (err)
        return fail_with(error, err, install->catalog_path);

    marks_clear(install->home_fd);
    install->made_home = false;
    if (install->has_marker && !strcmp(marker.catalog, install->marker.catalog))
        return 0;
    if ((err = marker_write(install->home_fd, &marker)) ||
        (err = give_to_owner(install, install->home_fd, MARKER_NAME)) ||
        (err = sync_directory(install->root_fd)))
        return fail_with(error, err, install->root);
    return 0;
}

void install_end(struct install *install)
{
    if (install->made_home) { /* a mistyped path leaves nothing behind */
        unlinkat(install->home_fd, LOCK_NAME, 0);
        unlinkat(install->root_fd, HOME_NAME, AT_REMOVEDIR);
    }
    close_if_open(&install->catalog_lock_fd);
    close_if_open(&install->lock_fd);
    close_if_open(&install->dir_fd);
    close_if_open(&install->home_fd);
    close_if_open(&install->root_fd);
    free(install->catalog_path);
    free(install->root);
}
