/* The settings for backups, and the places where they may be kept. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/path.h"
#include "fs/volume/home/backups.h"
#include "fs/volume/home/opening.h"

#define DEFAULT_PATH HOME_NAME "/" DEFAULT_BACKUP_DIR

/* Damage here must not keep the volume shut. The next backup's check reports it. */
struct backup_settings home_backup_settings(const struct home *home)
{
    struct backup_settings settings;

    catalog_get_backup_settings(home->catalog, &settings);
    return settings;
}

char *home_backup_dir(const struct home *home)
{
    struct backup_settings settings = home_backup_settings(home);

    return *settings.dir ? xstrdup(settings.dir) : path_join(home->source, DEFAULT_PATH);
}

/* The part of `dir` below the volume's source or mountpoint, or NULL. */
static const char *below_volume(const struct home *home, const char *dir)
{
    const char *below = path_below(dir, home->source);

    return below || !home->options.mountpoint ? below : path_below(dir, home->options.mountpoint);
}

static bool is_default(const struct home *home, const char *dir)
{
    const char *below = below_volume(home, dir);

    return !*dir || (below && !strcmp(below, DEFAULT_PATH));
}

/* By the directory above, since it may be yet to be made. */
static bool is_bound_from_volume(const struct home *home, const char *resolved)
{
    AUTO_FREE char *parent = path_parent(resolved);
    AUTO_FREE char *place = filesystem_place_of(access(resolved, F_OK) ? parent : resolved);
    AUTO_FREE char *source = filesystem_place_of(home->source);

    return place && source && path_below(place, source);
}

/* Among any volume's files, each backup that was rotated away would be reported as missing. */
static int refuse_inside(const struct home *home, const char *dir, const char *resolved,
                         struct error *error)
{
    AUTO_FREE char *above = xstrdup(resolved);

    if (below_volume(home, resolved) || is_bound_from_volume(home, resolved))
        return fail(error, -EINVAL,
                    "%s is inside the volume; name a directory outside it, or none for the default",
                    quoted(dir));
    for (; above[1] && strcmp(basename(above), HOME_NAME) != 0; path_trim(above))
        if (volume_is_at(AT_FDCWD, above))
            return fail(error, -EINVAL,
                        "%s is among the files of the volume %s, which would miss each backup that "
                        "is removed; name it by that volume's mount, or use a directory in its %s",
                        quoted(dir), quoted(above), HOME_NAME);
    return 0;
}

static bool is_mountpoint(const struct home *home, const char *path)
{
    struct inode inode;

    return !path[1] || (!store_stat(&home->store, AT_FDCWD, path, &inode) && inode.mount_root);
}

static int make_and_open(int parent_fd, const char *dir)
{
    if (mkdirat(parent_fd, dir, 0700) < 0 && errno != EEXIST)
        return -errno;
    return sys_result(openat(parent_fd, dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

static int open_elsewhere(const struct home *home, const char *dir, struct error *error)
{
    AUTO_FREE char *resolved = path_resolve(dir);

    if (!resolved)
        return fail_with(error, -errno, dir);

    int err = refuse_inside(home, dir, resolved, error);
    if (err)
        return err;

    int fd = make_and_open(AT_FDCWD, dir);
    return fd < 0 ? fail_with(error, fd, dir) : fd;
}

int backup_dir_open(const struct home *home, struct error *error)
{
    struct backup_settings settings = home_backup_settings(home);

    if (!*settings.dir) {
        AUTO_FREE char *shown = path_join(home->source, DEFAULT_PATH);
        int fd = make_and_open(home->fd, DEFAULT_BACKUP_DIR);
        return fd < 0 ? fail_with(error, fd, shown) : fd;
    }

    /* Otherwise the backups would fill whichever disk has the empty mountpoint. */
    if (!is_mountpoint(home, settings.disk))
        return fail(error, -ENODEV,
                    "%s: nothing is mounted at %s; mount its disk, or set backup_dir again",
                    quoted(settings.dir), quoted(settings.disk));
    return open_elsewhere(home, settings.dir, error);
}

/* Proves that a backup can be made in settings->dir, and fills in its disk. */
static int try_directory(const struct home *home, struct backup_settings *settings,
                         struct error *error)
{
    AUTO_CLOSE int fd = open_elsewhere(home, settings->dir, error);
    struct tempfile file;

    if (fd < 0)
        return fd;

    int err = tempfile_open(&file, fd);
    tempfile_close(&file);
    if (err)
        return fail_with(error, err, settings->dir);

    AUTO_FREE char *disk = path_resolve(settings->dir);
    if (!disk)
        return fail_with(error, -errno, settings->dir);
    while (!is_mountpoint(home, disk))
        path_trim(disk);
    snprintf(settings->disk, sizeof(settings->disk), "%s", disk);
    return 0;
}

static int take_directory(const struct home *home, struct backup_settings *settings,
                          const char *dir, struct error *error)
{
    struct error cause;

    settings->disk[0] = '\0';
    snprintf(settings->dir, sizeof(settings->dir), "%s", is_default(home, dir) ? "" : dir);
    if (!*settings->dir)
        return 0;

    caller_enter(home_owner(home));
    int err = try_directory(home, settings, &cause);
    caller_leave(home_owner(home));
    return err ? fail(error, err, "backup_dir: %s%s", cause.text,
                      err == -EACCES && home_owner(home)
                          ? "; backups are written as the volume's owner"
                          : "")
               : 0;
}

static int store(struct home *home, const struct backup_settings *settings, struct error *error)
{
    int err = catalog_put_backup_settings(home->catalog, settings);

    if (!err)
        err = catalog_sync(home->catalog);
    return err ? fail(error, err, "%s: %s", quoted(home->catalog_path), error_text(err)) : 0;
}

int home_configure_backups(struct home *home, const struct setting_changes *changes, bool insists,
                           struct error *error)
{
    if (!(changes->given & (GIVEN_BACKUPS | GIVEN_BACKUP_DIR)) || home->scratch)
        return 0;

    struct backup_settings old = home_backup_settings(home), settings = old;
    if (changes->given & GIVEN_BACKUPS)
        settings.count = changes->backups;
    if (changes->given & GIVEN_BACKUP_DIR &&
        (insists || strcmp(changes->backup_dir, old.dir) != 0)) {
        int err = take_directory(home, &settings, changes->backup_dir, error);
        if (err)
            return err;
    }
    bool is_same = settings.count == old.count && !strcmp(settings.dir, old.dir);
    return is_same && !insists ? 0 : store(home, &settings, error);
}

int home_disown_backups(struct home *home, struct error *error)
{
    struct backup_settings settings = home_backup_settings(home);

    if (!*settings.dir || home->scratch)
        return 0;
    log_notice("%s: is a copy of another volume, and so keeps its backups in its own " HOME_NAME
               " and not in %s; crcfs-ctl set gives it a backup_dir",
               quoted(home->source), quoted(settings.dir));
    unlinkat(home->fd, BACKUP_NOTE, 0);
    return store(home, &(struct backup_settings){settings.count}, error);
}
