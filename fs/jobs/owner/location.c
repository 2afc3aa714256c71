#include "fs/jobs/owner/location.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "common/path.h"
#include "fs/jobs/owner/wire.h"
#include "fs/volume/home/marker.h"

char *mount_address(const char *dir)
{
    char address[WIRE_ADDRESS_SIZE] = "";
    struct statfs fs;
    struct statx x;

    /* Elsewhere the attribute would be one that somebody had stored. */
    bool is_fuse_root = !statfs(dir, &fs) && fs.f_type == FUSE_SUPER_MAGIC &&
                        !statx(AT_FDCWD, dir, 0, 0, &x) &&
                        (x.stx_attributes | ~x.stx_attributes_mask) & STATX_ATTR_MOUNT_ROOT;
    if (!is_fuse_root || getxattr(dir, WIRE_ADDRESS_XATTR, address, sizeof(address) - 1) <= 0)
        return NULL;
    return xstrdup(address);
}

/* A home that is shut to us counts, and so does an empty one with a catalog named for it. */
static bool is_volume(const char *dir, const struct volume_options *options)
{
    AUTO_FREE char *home = path_join(dir, HOME_NAME);

    return volume_is_at(AT_FDCWD, dir) ||
           (!access(home, F_OK) && (options->db || access(home, X_OK)));
}

/* With no volume above it, such a path is in a bind mount of a part. */
static bool is_served_by_crcfs(const char *path)
{
    struct statfs fs;

    return !statfs(path, &fs) && fs.f_type == FUSE_SUPER_MAGIC &&
           getxattr(path, "user.crcfs.segment_size", NULL, 0) > 0;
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
    if (!full)
        return fail(error, err, "%s: %s", quoted(path), error_text(err));

    char *root = location->root = xstrdup(full);
    bool found;
    while (!(found = (location->address = mount_address(root)) || is_volume(root, options)) &&
           root[1])
        path_trim(root);

    if (!found && is_served_by_crcfs(full)) {
        location_clear(location);
        return fail(error, -EXDEV,
                    "%s: is in a bind mount of part of a volume; give its path under the "
                    "volume's mountpoint or source",
                    quoted(path));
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

void location_clear(struct location *location)
{
    free(location->root);
    free(location->path);
    free(location->address);
    *location = (struct location){0};
}
