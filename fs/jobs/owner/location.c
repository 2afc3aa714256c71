#include "fs/jobs/owner/location.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "common/path.h"
#include "fs/jobs/owner/door.h"
#include "fs/jobs/owner/mounts.h"
#include "fs/jobs/owner/wire.h"
#include "fs/volume/home/marker.h"

/* Elsewhere an attribute of ours would be one that somebody had stored. A chroot's root counts. */
static bool is_fuse_root(const char *path)
{
    struct statfs fs;
    struct statx x;

    return !statfs(path, &fs) && fs.f_type == FUSE_SUPER_MAGIC &&
           !statx(AT_FDCWD, path, 0, 0, &x) &&
           (!path[1] || (x.stx_attributes | ~x.stx_attributes_mask) & STATX_ATTR_MOUNT_ROOT);
}

static char *get_text(const char *path, const char *attribute)
{
    char text[WIRE_ADDRESS_SIZE] = "";

    return getxattr(path, attribute, text, sizeof(text) - 1) > 0 ? xstrdup(text) : NULL;
}

char *mount_address(const char *dir)
{
    return is_fuse_root(dir) ? get_text(dir, WIRE_ADDRESS_XATTR) : NULL;
}

/*
 * A file system that is stacked on a mount passes our attributes on, but a pool or a union shows
 * more than that one volume. bindfs, which may call itself just "fuse", shows the same tree.
 */
static bool shows_one_tree(const char *type)
{
    return !strcmp(type, "fuse") || !strcmp(type, "fuse.bindfs");
}

/* Takes `top` for the mount, if a volume or a part of one is mounted there. */
static bool take_mount(const char *top, struct location *location)
{
    struct stat st;

    if (!is_fuse_root(top) || stat(top, &st) < 0)
        return false;

    AUTO_FREE char *caller = get_text(top, DOOR_XATTR);
    AUTO_FREE char *address = get_text(top, WIRE_ADDRESS_XATTR);
    if (!caller && !address)
        return false;

    AUTO_FREE char *stacked = mount_foreign_type(top);
    if (stacked && !(address && shows_one_tree(stacked)))
        return false;

    bool is_file = !S_ISDIR(st.st_mode);
    location->mount = is_file ? path_parent(top) : xstrdup(top);
    location->address = xstrdup(address ? address : "");
    location->name = xstrdup(is_file ? basename(top) : "");
    location->has_door = caller && !stacked;
    location->is_onlooker = caller && strcmp(caller, DOOR_OWNER) != 0;
    return true;
}

/* Whoever is shut out of the home can still go by way of the mount, if that lets them in. */
static void take_mount_of_source(struct location *location)
{
    AUTO_FREE char *home = path_join(location->root, HOME_NAME);
    AUTO_FREE char *point =
        access(home, X_OK) && errno == EACCES ? mount_of_source(location->root) : NULL;

    if (point)
        take_mount(point, location);
}

/* A home that is shut to us counts, and so does an empty one with a catalog named for it. */
static bool is_volume(const char *dir, const struct volume_options *options)
{
    AUTO_FREE char *home = path_join(dir, HOME_NAME);

    return volume_is_at(AT_FDCWD, dir) ||
           (!access(home, F_OK) && (options->db || access(home, X_OK)));
}

static bool is_served_by_crcfs(const char *path)
{
    struct statfs fs;

    return !statfs(path, &fs) && fs.f_type == FUSE_SUPER_MAGIC &&
           getxattr(path, "user.crcfs.segment_size", NULL, 0) > 0;
}

/* For a path that crcfs serves, though not by a mount that take_mount() takes. */
static int refuse_indirect(const char *path, const char *served, struct error *error)
{
    AUTO_FREE char *stacked = mount_foreign_type(served);

    if (stacked)
        return fail(error, -EXDEV,
                    "%s: is in another file system (%s) that is stacked on a crcfs mount; give its "
                    "path under each volume's own mountpoint or source",
                    quoted(path), stacked);
    return fail(error, -EXDEV,
                "%s: is in a bind mount of part of a volume, whose daemon is too old for that; "
                "mount it again, or give its path under the volume's mountpoint or source",
                quoted(path));
}

int location_find(const char *path, const struct volume_options *options, struct location *location,
                  struct error *error)
{
    AUTO_FREE char *full = path_resolve(path);
    struct stat st;

    *location = (struct location){0};
    int err = full ? sys_result(stat(full, &st)) : -errno;
    if (err == -ENOTCONN)
        return fail(error, err,
                    "%s: its daemon has died; unmount it with fusermount3 -u, and mount it again",
                    quoted(path));
    if (err == -ESTALE)
        return fail(error, err, "%s: %s; " BIND_AGAIN, quoted(path), error_text(err));
    if (!full)
        return fail(error, err, "%s: %s", quoted(path), error_text(err));

    char *root = location->root = xstrdup(full);
    bool found;
    while (!(found = take_mount(root, location) || is_volume(root, options)) && root[1] &&
           !(is_fuse_root(root) && is_served_by_crcfs(root)))
        path_trim(root);
    if (location->mount && *location->name)
        path_trim(root);
    else if (found && !location->mount)
        take_mount_of_source(location);

    if (!found && (is_served_by_crcfs(root) || is_served_by_crcfs(full))) {
        err = refuse_indirect(path, is_served_by_crcfs(root) ? root : full, error);
        location_clear(location);
        return err;
    }
    if (!found && !err && S_ISDIR(st.st_mode) && (options->create || options->db)) {
        memcpy(root, full, strlen(full) + 1);
        found = true;
    }
    if (found) {
        location->path = xstrdup(path_below(full, root));
        return 0;
    }
    location_clear(location);
    if (err)
        return fail(error, err, "%s: %s", quoted(path), error_text(err));
    return fail(
        error, -ENOENT,
        "%s: is in no volume: there is no catalog here or above. If it should be in one, mount "
        "that and its disk; to start a new volume, give its directory to crcfs-verify --init",
        quoted(path));
}

bool location_shares_job(const struct location *a, const struct location *b)
{
    return a->root && b->root && !strcmp(a->root, b->root) &&
           !strcmp(a->name ? a->name : "", b->name ? b->name : "");
}

void location_clear(struct location *location)
{
    free(location->root);
    free(location->path);
    free(location->mount);
    free(location->address);
    free(location->name);
    *location = (struct location){0};
}
