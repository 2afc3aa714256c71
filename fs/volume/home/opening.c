/* From a source directory to its open catalog, with a message for each way that can fail. */
#include "fs/volume/home/opening.h"

#include <fcntl.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "common/path.h"
#include "db/check.h"
#include "db/shrink.h"
#include "fs/volume/home/backups.h"

/* An older catalog of up to this size is made shrinkable at once, which takes some seconds. */
#define REWRITTEN_AT_START (256 * MIB)

int opening_fail(struct opening *o, int err, const char *name)
{
    AUTO_FREE char *path = name[0] == '/' ? xstrdup(name) : path_join(o->source, name);
    const char *advice = "";

    if (err == -EROFS)
        advice = "; check it with crcfs-verify --read-only, or mount it with -o ro";
    else if (err == -EACCES)
        advice = "; run this as the volume's owner, or as root";
    return fail(o->error, err, "%s: %s%s", quoted(path), error_text(err), advice);
}

int opening_fail_no_catalog(struct opening *o)
{
    return fail(o->error, -ENOENT,
                "%s: has no catalog; if its disk is mounted and it is meant to be a new volume, "
                "make one with crcfs-verify --init",
                quoted(o->source));
}

/* A fresh catalog there would take the files as they are, and hide them from the other's scrubs. */
static int refuse_inner_volume(struct opening *o)
{
    AUTO_FREE char *outer = xstrdup(o->source);
    struct stat st;

    while (outer[1]) {
        path_trim(outer);
        if (stat(outer, &st) < 0 || st.st_dev != o->store->device)
            break;
        if (volume_is_at(AT_FDCWD, outer))
            return fail(
                o->error, -EEXIST,
                "%s: is part of the volume %s; mount that, and use mount --bind for a "
                "part. To make it a volume of its own, with no sums, first make an empty " HOME_NAME
                " in it",
                quoted(o->source), quoted(outer));
    }
    return 0;
}

static int open_home_directory(struct opening *o)
{
    const char *db = o->options->db;
    int root_fd = o->store->root_fd;

    o->had_home = faccessat(root_fd, HOME_NAME, F_OK, AT_SYMLINK_NOFOLLOW) == 0 || errno != ENOENT;
    if (!o->had_home && db && access(db, F_OK) == 0)
        return fail(o->error, -ENOENT,
                    "%s: is not the volume of %s, since it has no " HOME_NAME "; is its disk "
                    "mounted? If only that directory was lost, make an empty one and try again",
                    quoted(o->source), quoted(db));
    if (!o->had_home && (!o->options->create || o->home->scratch))
        return opening_fail_no_catalog(o);
    if (!o->had_home && refuse_inner_volume(o))
        return -EEXIST;
    if (!o->had_home && mkdirat(root_fd, HOME_NAME, 0700) < 0 && errno != EEXIST)
        return opening_fail(o, -errno, HOME_NAME);

    o->home->fd = openat(root_fd, HOME_NAME, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (o->home->fd < 0 && (errno == ELOOP || errno == ENOTDIR))
        return fail(o->error, -ENOTDIR,
                    "%s: its " HOME_NAME " is not a directory; to keep the catalog elsewhere, "
                    "move that away and use db=",
                    quoted(o->source));
    int err = o->home->fd < 0 ? -errno : store_stat(o->store, o->home->fd, "", &o->home->self);
    if (geteuid() == 0)
        o->home->owner = (struct caller){o->home->self.st.st_uid, o->home->self.st.st_gid};
    return err ? opening_fail(o, err, HOME_NAME) : 0;
}

bool volume_is_at(int dir_fd, const char *dir)
{
    AUTO_FREE char *marker = path_join(dir, MARKER_PATH);
    AUTO_FREE char *catalog = path_join(dir, HOME_NAME "/" DEFAULT_CATALOG);
    AUTO_FREE char *note = path_join(dir, HOME_NAME "/" BACKUP_NOTE);

    return !faccessat(dir_fd, marker, F_OK, AT_SYMLINK_NOFOLLOW) ||
           !faccessat(dir_fd, note, F_OK, AT_SYMLINK_NOFOLLOW) ||
           !faccessat(dir_fd, catalog, F_OK, AT_SYMLINK_NOFOLLOW);
}

/* A mount while a pool's disk was absent has made a second volume, which now hides the first. */
static int refuse_rival_marker(struct opening *o)
{
    AUTO_CLOSE int fd = openat(o->home->fd, MARKER_NAME, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    AUTO_FREE char *paths = filesystem_ask_pool(&o->store->fs, fd, "allpaths");
    struct marker other;

    for (const char *path = paths; path && *path; path += strlen(path) + 1)
        if (!marker_read(AT_FDCWD, path, &other) && strcmp(other.id, o->marker.id) != 0)
            return fail(o->error, -EXDEV,
                        "%s: two disks of the pool have a " HOME_NAME
                        " of different volumes, at %s "
                        "and %s; move the newer one off its disk. To keep a mount from making one "
                        "while a disk is absent, give it nocreate",
                        quoted(o->source), quoted(paths), quoted(path));
    return 0;
}

static int read_marker(struct opening *o)
{
    int err = marker_read(o->home->fd, MARKER_NAME, &o->marker);

    o->had_marker = !err;
    if (err == -EBADMSG)
        return fail(o->error, err,
                    "%s: its marker, " MARKER_PATH ", is damaged; delete that file, and it will be "
                    "made again from the catalog",
                    quoted(o->source));
    if (err)
        return err == -ENOENT ? 0 : opening_fail(o, err, MARKER_PATH);
    return refuse_rival_marker(o);
}

static int fail_catalog_gone(struct opening *o, const char *path)
{
    struct error advice = home_restore_advice(o->home);

    return fail(o->error, -ENOENT,
                "%s: the volume's catalog is not there; say where it is with db= or --db. To start "
                "again with no sums, remove %s from %s. To keep them, %s",
                quoted(path), HOME_NAME, quoted(o->source), advice.text);
}

static int locate_catalog(struct opening *o)
{
    struct home *home = o->home;
    const char *named = o->had_marker ? o->marker.catalog : DEFAULT_CATALOG;
    AUTO_FREE char *path =
        o->options->db ? xstrdup(o->options->db) : marker_catalog_path(o->source, named);
    AUTO_FREE char *given_dir = path_directory(path);
    AUTO_FREE char *dir = realpath(given_dir, NULL);
    struct stat st;

    if (!dir && errno == ENOENT && o->had_marker)
        return fail_catalog_gone(o, path);
    if (!dir)
        return fail(o->error, -errno, "%s: %s", quoted(path), strerror(errno));
    home->catalog_path = path_join(dir, basename(path));
    home->catalog_dir_fd = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (home->catalog_dir_fd < 0 ||
        store_stat(o->store, home->catalog_dir_fd, "", &home->catalog_dir))
        return opening_fail(o, -errno, dir);

    AUTO_FREE char *rescued = xasprintf("%s" RESCUED_SUFFIX, home->catalog_path);
    o->had_catalog = lstat(rescued, &st) == 0 || lstat(home->catalog_path, &st) == 0;
    if (!o->had_catalog && errno != ENOENT)
        return opening_fail(o, -errno, home->catalog_path);
    /* The scrubs of a fresh catalog would rotate the backups of the lost one away. */
    if (!o->had_catalog && (o->had_marker || home_newest_backup(home, &(struct backup){0})))
        return fail_catalog_gone(o, path);
    if (!o->had_catalog)
        return o->options->create && !home->scratch ? 0 : opening_fail_no_catalog(o);
    if (!S_ISREG(st.st_mode))
        return fail(o->error, -EINVAL, "%s: the catalog must be a plain file", quoted(path));

    if (!home->scratch && is_named_as_backup(basename(path)))
        return fail(o->error, -EINVAL,
                    "%s: is an automatic backup, which later ones will replace; put it back with "
                    "crcfs-ctl restore, or check by it with crcfs-verify --read-only",
                    quoted(path));

    /* Else one user's marker could turn root on a file of another's. */
    uid_t owner = home->self.st.st_uid;
    if (!o->options->db && owner != 0 && owner != geteuid() && owner != st.st_uid)
        return fail(o->error, -EPERM,
                    "%s: does not belong to the owner of the marker that names it; if it is the "
                    "right catalog, name it with db= or --db",
                    quoted(path));
    return 0;
}

static int open_catalog(struct opening *o)
{
    struct home *home = o->home;
    const char *name = basename(home->catalog_path);
    enum catalog_mode mode = home->scratch   ? CATALOG_SCRATCH
                             : o->had_marker ? CATALOG_EXISTING
                                             : CATALOG_CREATE;
    int err = catalog_open(home->catalog_dir_fd, name, home->catalog_path, mode, &home->catalog,
                           o->error);

    if (err == -EIO || err == -EPROTO) { /* as from a bad sector, or a bit flipped in the format */
        struct error cause = *o->error;
        fail(o->error, err, "%s; if %s, %s", cause.text,
             err == -EIO ? "that lasts" : "no newer crcfs has had it",
             home_restore_advice(home).text);
    }
    if (!err && !home->scratch)
        watch_open(home);
    return err;
}

/* A mount logs each finding with advice that knows nothing of this. */
static void tell_of_rewind(const struct home *home)
{
    struct rewind rewind;

    if (home->options.mountpoint && home_was_rewound(home, &rewind))
        log_notice("%s: its catalog went back in time at %s, and has not passed a scrub since. A "
                   "file that is modified or missing may only be newer than the catalog; if so, "
                   "accept it and do not repair it",
                   quoted(home->source), format_time(rewind.at).text);
}

/* With a table that is defined amiss, sound rows would fail, and new ones could be stored wrong. */
static int establish(struct opening *o)
{
    struct home *home = o->home;
    int err = catalog_check_tables(home->catalog);

    if (err)
        return opening_fail(o, err, home->catalog_path);
    err = opening_establish(o, home->catalog, &home->settings);
    if (!err)
        err = home_configure_backups(home, &o->options->changes, false, o->error);
    home->is_open = !err;
    if (err || home->scratch)
        return err;
    tempfile_sweep(home->fd);
    catalog_start_witness(home->catalog);
    home_complain_of_catalog(home, catalog_make_shrinkable(home->catalog, REWRITTEN_AT_START));
    tell_of_rewind(home);
    return 0;
}

int opening_run(struct home *home, struct error *error)
{
    const struct store *store = &home->store;
    const struct volume_options *options = &home->options;
    struct opening o = {home, store, home->source, options, error};
    struct statvfs fs;

    o.is_on_read_only_medium = fstatvfs(store->root_fd, &fs) == 0 && fs.f_flag & ST_RDONLY;

    home->scratch = options->access == ACCESS_SCRATCH ||
                    (options->access == ACCESS_WRITE_IF_POSSIBLE && o.is_on_read_only_medium);

    int err = open_home_directory(&o);
    if (!err)
        err = opening_lock_volume(&o);
    if (!err)
        err = read_marker(&o);
    if (!err)
        err = locate_catalog(&o);
    if (!err)
        err = opening_lock_catalog(&o);
    if (!err)
        err = open_catalog(&o);
    if (!err && !options->as_it_is)
        err = establish(&o);

    if (err && !o.had_home && !home->catalog_path && home->lock_fd >= 0) {
        unlinkat(home->fd, LOCK_NAME, 0); /* a mistyped db= leaves nothing behind */
        unlinkat(store->root_fd, HOME_NAME, AT_REMOVEDIR);
    }
    if (home->scratch)
        home_unlock(home);
    return err;
}
