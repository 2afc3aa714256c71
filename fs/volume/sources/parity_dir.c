#include "fs/volume/sources/parity_dir.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/path.h"
#include "fs/volume/home/marker.h"

char *parity_dir_path(struct home *home)
{
    struct healing_settings settings = home_healing(home);

    return xstrdup(*settings.parity_dir ? settings.parity_dir : DEFAULT_PARITY_DIR);
}

static int fail_at(struct home *home, const char *dir, int err, struct error *error)
{
    AUTO_FREE char *shown =
        dir[0] == '/' ? xstrdup(dir) : xasprintf("%s/" HOME_NAME "/%s", home_source(home), dir);

    return fail(error, err, "%s: cannot keep parity there: %s", quoted(shown), error_text(err));
}

int parity_dir_fail(struct home *home, int err, struct error *error)
{
    AUTO_FREE char *dir = parity_dir_path(home);

    return fail_at(home, dir, err, error);
}

/* Parity that is among the volume's files would be given parity in its turn. */
static int refuse_inside(struct home *home, const char *dir, struct error *error)
{
    const char *mountpoint = home_options(home)->mountpoint;
    AUTO_FREE char *resolved = path_resolve(dir);
    const char *place = resolved ? resolved : dir;

    if (!path_below(place, home_source(home)) && !(mountpoint && path_below(place, mountpoint)))
        return 0;
    return fail(error, -EINVAL,
                "parity_dir: %s is inside the volume; name a directory outside it, or none for "
                "the default",
                quoted(dir));
}

static int open_directory(struct home *home, const char *dir, struct error *error)
{
    int flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;
    int fd = sys_result(openat(home_fd(home), dir, flags));

    if (fd == -ENOENT)
        fd = mkdirat(home_fd(home), dir, 0700) < 0 ? -errno
                                                   : sys_result(openat(home_fd(home), dir, flags));
    return fd < 0 ? fail_at(home, dir, fd, error) : fd;
}

/* A copy of a volume has its id, but another catalog. So has the volume itself, if it has moved. */
static bool is_anothers(struct home *home, const struct marker *marker)
{
    return strcmp(marker->id, home_settings(home)->id) != 0 ||
           (strcmp(marker->catalog, home_catalog_path(home)) != 0 &&
            access(marker->catalog, F_OK) == 0);
}

/* In a directory that is `known` to be ours, a marker that makes no sense has only rotted. */
static int lock_and_mark(struct home *home, int fd, const char *dir, bool known,
                         struct error *error)
{
    struct marker marker;
    int unread = marker_read(fd, MARKER_NAME, &marker);

    if (!unread && is_anothers(home, &marker))
        return fail(error, -EXDEV,
                    "parity_dir: %s holds the parity of another volume, whose catalog is %s; give "
                    "each a directory of its own, or empty it if that volume is gone",
                    quoted(dir), quoted(marker.catalog));
    if (flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return fail(error, -EBUSY,
                    "parity_dir: %s is in use by another volume; give each a directory of its own",
                    quoted(dir));
    if (unread == -EBADMSG && !known)
        return fail(error, -EEXIST,
                    "parity_dir: %s has a file named " MARKER_NAME ", which parity needs for "
                    "itself; name an empty directory",
                    quoted(dir));
    if (!unread && !strcmp(marker.catalog, home_catalog_path(home)))
        return 0;

    snprintf(marker.id, sizeof(marker.id), "%s", home_settings(home)->id);
    snprintf(marker.catalog, sizeof(marker.catalog), "%s", home_catalog_path(home));
    int err = marker_write(fd, &marker);
    return err ? fail_at(home, dir, err, error) : 0;
}

static bool is_mountpoint(struct home *home, const char *path)
{
    struct inode inode;

    return !path[1] || (!store_stat(home_store(home), AT_FDCWD, path, &inode) && inode.mount_root);
}

static bool names_the_default(const char *root, const char *dir)
{
    const char *below = root ? path_below(dir, root) : NULL;

    return below && !strcmp(below, HOME_NAME "/" DEFAULT_PARITY_DIR);
}

int parity_dir_claim(struct home *home, struct healing_settings *settings, struct error *error)
{
    char *given = settings->parity_dir;
    bool is_default = !*given || names_the_default(home_source(home), given) ||
                      names_the_default(home_options(home)->mountpoint, given);
    AUTO_FREE char *dir = is_default ? NULL : path_resolve(given);

    if (is_default || (dir && names_the_default(home_source(home), dir))) {
        *given = *settings->parity_disk = '\0';
        return 0;
    }
    if (!dir)
        return fail_at(home, given, -errno, error);

    int err = refuse_inside(home, given, error);
    bool known = !strcmp(given, home_healing(home).parity_dir);
    AUTO_CLOSE int fd = err ? err : open_directory(home, given, error);
    err = fd < 0 ? fd : lock_and_mark(home, fd, given, known, error);
    if (err)
        return err;

    while (!is_mountpoint(home, dir))
        path_trim(dir);
    snprintf(settings->parity_disk, sizeof(settings->parity_disk), "%s", dir);
    return 0;
}

int parity_dir_enter(struct home *home, struct error *error)
{
    struct healing_settings settings = home_healing(home);
    const char *dir = settings.parity_dir;
    AUTO_FREE char *marker = path_join(dir, MARKER_NAME);

    if (!*dir)
        return open_directory(home, DEFAULT_PARITY_DIR, error);

    int err = refuse_inside(home, dir, error);
    if (err)
        return err;

    /* Otherwise the parity would fill whichever disk has the empty mountpoint. */
    if (access(marker, F_OK) < 0 && !is_mountpoint(home, settings.parity_disk))
        return fail(error, -ENODEV,
                    "%s: cannot keep parity there, for nothing is mounted at %s; mount its disk, "
                    "or set parity_dir again",
                    quoted(dir), quoted(settings.parity_disk));

    int fd = open_directory(home, dir, error);
    err = fd < 0 ? fd : lock_and_mark(home, fd, dir, true, error);
    if (err)
        close_if_open(&fd);
    return err ? err : fd;
}
