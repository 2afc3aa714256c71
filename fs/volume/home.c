#include "fs/volume/home.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "fs/volume/marker.h"

#define ADDRESS_SIZE 64

/* What the lock holds. It has a fixed size, so that a full disk does not matter. */
struct lock_text {
    char address[ADDRESS_SIZE];
    uint64_t home_inode;
};

/* One attempt to open a home. */
struct opening {
    struct home *home;
    const struct store *store;
    const char *source;
    const struct volume_options *options;
    struct error *error;
    bool had_home, had_marker, had_catalog;
    struct marker marker;
};

static int fail_at(struct opening *o, int err, const char *name)
{
    AUTO_FREE char *path = name[0] == '/' ? xstrdup(name) : path_join(o->source, name);
    const char *advice = "";

    if (err == -EROFS)
        advice = "; check it with crcfs-verify --read-only, or mount it with -o ro";
    else if (err == -EACCES)
        advice = "; run this as the volume's owner, or as root";
    return fail(o->error, err, "%s: %s%s", quoted(path), catalog_strerror(err), advice);
}

static int fail_no_catalog(struct opening *o)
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
        return fail_no_catalog(o);
    if (!o->had_home && refuse_inner_volume(o))
        return -EEXIST;
    if (!o->had_home && mkdirat(root_fd, HOME_NAME, 0700) < 0 && errno != EEXIST)
        return fail_at(o, -errno, HOME_NAME);

    o->home->fd = openat(root_fd, HOME_NAME, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (o->home->fd < 0 && (errno == ELOOP || errno == ENOTDIR))
        return fail(o->error, -ENOTDIR,
                    "%s: its " HOME_NAME " is not a directory; to keep the catalog elsewhere, "
                    "move that away and use db=",
                    quoted(o->source));
    int err = o->home->fd < 0 ? -errno : store_stat(o->store, o->home->fd, "", &o->home->self);
    return err ? fail_at(o, err, HOME_NAME) : 0;
}

/* Returns the descriptor that holds the lock. A reader of a copy only needs writers kept out. */
static int take_lock(const struct home *home, int dir_fd, const char *name)
{
    int flags = home->scratch ? O_RDONLY : O_RDWR | O_CREAT;
    int fd = sys_result(openat(dir_fd, name, flags | O_NOFOLLOW | O_CLOEXEC, 0600));

    if (fd >= 0 && flock(fd, (home->scratch ? LOCK_SH : LOCK_EX) | LOCK_NB) < 0) {
        int err = errno == EWOULDBLOCK ? -EOWNED : -errno;
        close(fd);
        return err;
    }
    return fd;
}

/* After `cp -al` two homes share their files. Even to open the catalog by the copy can ruin it. */
static bool is_linked_copy(const struct home *home)
{
    AUTO_CLOSE int fd = openat(home->fd, LOCK_NAME, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct lock_text text;
    struct stat st;

    return fd >= 0 && !fstat(fd, &st) && st.st_nlink > 1 &&
           pread_full(fd, &text, sizeof(text), 0) == sizeof(text) &&
           text.home_inode != home->self.st.st_ino;
}

static int lock_volume(struct opening *o)
{
    struct home *home = o->home;
    struct lock_text text = {.home_inode = home->self.st.st_ino};

    if (is_linked_copy(home))
        return fail(o->error, -EXDEV,
                    "%s: the files in its " HOME_NAME " are hard links to another volume's, as "
                    "after cp -al; replace that directory with a true copy, made with cp -a",
                    quoted(o->source));
    home->lock_fd = take_lock(home, home->fd, LOCK_NAME);
    if (home->scratch && home->lock_fd == -ENOENT)
        return 0;
    if (home->lock_fd < 0)
        return fail_at(o, home->lock_fd, HOME_NAME "/" LOCK_NAME);
    snprintf(text.address, ADDRESS_SIZE, "%s", o->options->address ? o->options->address : "");
    if (!home->scratch && pwrite(home->lock_fd, &text, sizeof(text), 0) < 0)
        log_error("%s: cannot write to the lock, so tools will not find this process: %s",
                  quoted(o->source), strerror(errno));
    return 0;
}

char *volume_owner(const char *source)
{
    AUTO_FREE char *path = path_join(source, HOME_NAME "/" LOCK_NAME);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    char *address = xcalloc(ADDRESS_SIZE + 1, 1);

    pread_full(fd, address, ADDRESS_SIZE, 0);
    return address;
}

bool volume_was_opened_at(int dir_fd)
{
    AUTO_CLOSE int home_fd =
        openat(dir_fd, HOME_NAME, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    AUTO_CLOSE int fd = openat(home_fd, LOCK_NAME, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct lock_text text;
    struct stat st;

    return pread_full(fd, &text, sizeof(text), 0) == sizeof(text) && fstat(home_fd, &st) == 0 &&
           text.home_inode == st.st_ino;
}

bool volume_is_at(int dir_fd, const char *dir)
{
    AUTO_FREE char *marker = path_join(dir, MARKER_PATH);
    AUTO_FREE char *catalog = path_join(dir, HOME_NAME "/" DEFAULT_CATALOG);

    return !faccessat(dir_fd, marker, F_OK, AT_SYMLINK_NOFOLLOW) ||
           !faccessat(dir_fd, catalog, F_OK, AT_SYMLINK_NOFOLLOW);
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
    return err && err != -ENOENT ? fail_at(o, err, MARKER_PATH) : 0;
}

static int fail_catalog_gone(struct opening *o, const char *path)
{
    return fail(o->error, -ENOENT,
                "%s: the volume's catalog is not there; say where it is with db= or --db, or put "
                "back a copy with crcfs-ctl restore. To start again with no sums, remove %s "
                "from %s",
                quoted(path), HOME_NAME, quoted(o->source));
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
        return fail_at(o, -errno, dir);

    o->had_catalog = lstat(home->catalog_path, &st) == 0;
    if (!o->had_catalog && errno != ENOENT)
        return fail_at(o, -errno, home->catalog_path);
    if (!o->had_catalog && o->had_marker)
        return fail_catalog_gone(o, path);
    if (!o->had_catalog)
        return o->options->create && !home->scratch ? 0 : fail_no_catalog(o);
    if (!S_ISREG(st.st_mode))
        return fail(o->error, -EINVAL, "%s: the catalog must be a plain file", quoted(path));

    /* Else one user's marker could turn root on a file of another's. */
    uid_t owner = home->self.st.st_uid;
    if (!o->options->db && owner != 0 && owner != geteuid() && owner != st.st_uid)
        return fail(o->error, -EPERM,
                    "%s: does not belong to the owner of the marker that names it; if it is the "
                    "right catalog, name it with db= or --db",
                    quoted(path));
    return 0;
}

static int fail_copied(struct opening *o, const struct settings *settings)
{
    return fail(o->error, -EXDEV,
                "%s: is a copy of the volume %s, and names the same catalog, %s; give it a copy "
                "of the catalog, with db= or --db. If the volume has moved and the original is "
                "gone, name that catalog itself",
                quoted(o->source), quoted(settings->source), quoted(o->home->catalog_path));
}

/* Two volumes that share a catalog would each report the other's changes as damage. */
static int refuse_copy(struct opening *o, const struct settings *settings, bool same_marker)
{
    AUTO_FREE char *original = path_join(settings->source, MARKER_PATH);
    struct marker marker;
    struct stat st, root;

    if (o->home->scratch || !strcmp(settings->source, o->source) ||
        strcmp(settings->location, o->home->catalog_path) != 0)
        return 0;
    bool found = !stat(settings->source, &st) && !fstat(o->store->root_fd, &root);
    if (found && st.st_dev == root.st_dev && st.st_ino == root.st_ino)
        return 0;
    if (!marker_read(AT_FDCWD, original, &marker) && !strcmp(marker.id, settings->id))
        return fail_copied(o, settings);
    return same_marker || o->options->db ? 0 : fail_copied(o, settings);
}

static int open_catalog(struct opening *o, struct catalog **catalog)
{
    struct home *home = o->home;
    const char *name = basename(home->catalog_path);
    enum catalog_mode mode = home->scratch   ? CATALOG_SCRATCH
                             : o->had_marker ? CATALOG_EXISTING
                                             : CATALOG_CREATE;

    if (!home_is(home, &home->catalog_dir)) {
        AUTO_FREE char *lock = xasprintf("%s-lock", name);
        home->catalog_lock_fd = take_lock(home, home->catalog_dir_fd, lock);
        if (home->catalog_lock_fd == -EOWNED)
            return fail(o->error, -EXDEV,
                        "%s: is in use by another volume, of which %s may be a copy; give it a "
                        "copy of the catalog, with db= or --db",
                        quoted(home->catalog_path), quoted(o->source));
        if (home->catalog_lock_fd < 0 && !home->scratch)
            return fail_at(o, home->catalog_lock_fd, home->catalog_path);
    }
    return catalog_open(home->catalog_dir_fd, name, home->catalog_path, mode, catalog, o->error);
}

static int load_settings(struct opening *o, struct catalog *catalog, struct settings *settings,
                         bool *created)
{
    const struct volume_options *options = o->options;
    int err = catalog_get_settings(catalog, settings);
    uint64_t id[2];

    *created = err == -ENOENT && !o->had_marker;
    if (*created && !options->create)
        return fail_no_catalog(o);
    if (*created && getrandom(id, sizeof(id), 0) == sizeof(id)) {
        *settings = (struct settings){
            .segment_size = options->segment_size ? options->segment_size : SEGMENT_SIZE_DEFAULT,
            .sums = SUMS_DEFAULT,
            .durable_below = ROOT_RECORD + 1,
        };
        snprintf(settings->id, sizeof(settings->id), "%016llx%016llx", (unsigned long long)id[0],
                 (unsigned long long)id[1]);
        return 0;
    }
    if (err)
        return fail_at(o, err == -ENOENT ? -ECATALOG : err, o->home->catalog_path);
    if (o->had_marker && strcmp(o->marker.id, settings->id) != 0)
        return fail(o->error, -EXDEV, "%s: is the catalog of another volume, %s, not of %s",
                    quoted(o->home->catalog_path), quoted(settings->source), quoted(o->source));
    if (options->segment_size && options->segment_size != settings->segment_size)
        return fail(o->error, -EINVAL,
                    "%s: its segments are %s, fixed when the catalog was created; leave that "
                    "option out",
                    quoted(o->source), format_size(settings->segment_size).text);
    return 0;
}

static void apply_options(const struct opening *o, struct settings *settings)
{
    const struct volume_options *options = o->options;
    const sum_set xxh3 = SUM_BIT(SUM_XXH3);

    if (options->sums)
        settings->sums = options->sums | (settings->sums & xxh3);
    if (options->compare)
        settings->sums = (settings->sums & ~xxh3) | (options->compare == CHOICE_ON ? xxh3 : 0);
    if (options->adopt)
        settings->adopt = options->adopt == CHOICE_ON;
    snprintf(settings->source, sizeof(settings->source), "%s", o->source);
    snprintf(settings->location, sizeof(settings->location), "%s", o->home->catalog_path);
}

static int save_settings(struct opening *o, struct catalog *catalog,
                         const struct settings *settings)
{
    int err = catalog_put_settings(catalog, settings);

    if (!err)
        err = catalog_sync(catalog);
    return err ? fail_at(o, err, o->home->catalog_path) : 0;
}

static int update_marker(struct opening *o, const struct settings *settings)
{
    struct marker marker = marker_make(settings->id, o->source, o->home->catalog_path);

    if (o->home->scratch || (o->had_marker && (!o->options->db || !o->options->keep_db ||
                                               !strcmp(marker.catalog, o->marker.catalog))))
        return 0;

    int err = marker_write(o->home->fd, &marker);
    if (!err)
        err = sync_directory(o->store->root_fd);
    return err ? fail_at(o, err, MARKER_PATH) : 0;
}

/* The catalog is durable before the marker that names it, so a crash here leaves no orphan marker.
 */
static int establish(struct opening *o, struct catalog *catalog, struct settings *settings)
{
    struct hint identity = {0};
    bool created;
    int err = load_settings(o, catalog, settings, &created);

    if (err)
        return err;
    marker_identity(o->store, &identity);
    bool same_marker = o->had_marker && hint_equal(identity, settings->marker);
    if (!created && (err = refuse_copy(o, settings, same_marker)))
        return err;

    struct settings before = *settings;
    apply_options(o, settings);
    settings->generation += !created && !same_marker;
    if (created)
        err = save_settings(o, catalog, settings);
    if (!err)
        err = update_marker(o, settings);
    if (err)
        return err;
    if (created)
        log_notice("created the catalog %s", quoted(o->home->catalog_path));

    marker_identity(o->store, &settings->marker);
    bool changed = !hint_equal(before.marker, settings->marker) || before.sums != settings->sums ||
                   before.adopt != settings->adopt ||
                   strcmp(before.source, settings->source) != 0 ||
                   strcmp(before.location, settings->location) != 0;
    return changed ? save_settings(o, catalog, settings) : 0;
}

static void unlock(struct home *home)
{
    close_at_exit(&home->catalog_lock_fd);
    close_at_exit(&home->lock_fd);
    home->catalog_lock_fd = home->lock_fd = -1;
}

int home_open(struct home *home, const struct store *store, const char *source,
              const struct volume_options *options, struct catalog **catalog,
              struct settings *settings, struct error *error)
{
    struct opening o = {home, store, source, options, error};
    struct statvfs fs;
    bool read_only_medium = fstatvfs(store->root_fd, &fs) == 0 && fs.f_flag & ST_RDONLY;

    home->scratch = options->access == ACCESS_SCRATCH ||
                    (options->access == ACCESS_WRITE_IF_POSSIBLE && read_only_medium);

    int err = open_home_directory(&o);
    if (!err)
        err = lock_volume(&o);
    if (!err)
        err = read_marker(&o);
    if (!err)
        err = locate_catalog(&o);
    if (!err)
        err = open_catalog(&o, catalog);
    if (!err)
        err = establish(&o, *catalog, settings);

    if (err && !o.had_home && !home->catalog_path && home->lock_fd >= 0) {
        unlinkat(home->fd, LOCK_NAME, 0); /* a mistyped db= leaves nothing behind */
        unlinkat(store->root_fd, HOME_NAME, AT_REMOVEDIR);
    }
    if (home->scratch)
        unlock(home);
    return err;
}

void home_close(struct home *home)
{
    unlock(home);
    close_at_exit(&home->catalog_dir_fd);
    close_at_exit(&home->fd);
    free(home->catalog_path);
}

bool home_is(const struct home *home, const struct inode *inode)
{
    return inode->st.st_ino == home->self.st.st_ino && inode->st.st_dev == home->self.st.st_dev;
}

bool home_is_present(const struct home *home, const struct store *store)
{
    struct inode inode;

    return !store_stat_path(store, home->scratch ? HOME_NAME : MARKER_PATH, &inode);
}
