/*
 * Under drop_privileges, mount.fuse3 mounts, gives up all capabilities, and only then runs crcfs.
 * So the mount is there with nobody to answer for it: whoever looks into it waits, and the daemon
 * would wait for itself. Nor can the daemon change its flags, or unmount it.
 */
#include "fs/mount/handed.h"

#include <fcntl.h>
#include <linux/major.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "common/path.h"
#include "fs/mount/restrictions.h"
#include "fs/volume/home/marker.h"

#define FUSE_MINOR 229
#define MAX_LINKS 40

/* Other mounts may be busy for a moment. */
#define SEARCHES 100
#define SEARCH_PAUSE_MS 20

int handed_descriptor(const char *argument)
{
    const char *number = after_prefix(argument, "/dev/fd/");
    struct stat st;
    uint64_t fd;

    if (!number || !parse_number(number, &fd) || fd > INT_MAX || fstat((int)fd, &st) < 0)
        return -1;
    return S_ISCHR(st.st_mode) && st.st_rdev == makedev(MISC_MAJOR, FUSE_MINOR) ? (int)fd : -1;
}

/* The number after `label` in a small file, or -1. */
static long number_in(const char *path, const char *label)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    char text[512] = "";
    ssize_t length = fd < 0 ? -1 : pread_full(fd, text, sizeof(text) - 1, 0);
    const char *found = length > 0 ? strstr(text, label) : NULL;

    return found ? strtol(found + strlen(label), NULL, 10) : -1;
}

/*
 * Older kernels do not say which `connection` a descriptor has. There the mount is known by its
 * INIT, which is still waiting for a reply.
 */
static bool may_be_ours(const struct mount_line *line, long connection)
{
    AUTO_FREE char *owner = xasprintf("user_id=%u", getuid());
    AUTO_FREE char *waiting = xasprintf("/sys/fs/fuse/connections/%u/waiting", minor(line->device));

    if (connection >= 0)
        return line->device == makedev(0, (unsigned)connection);
    return !strcmp(line->type, "fuse.crcfs") && mount_line_has(line, owner) &&
           number_in(waiting, "") != 0;
}

/* -EAGAIN if several may be. One mount can have several lines, by propagation. */
static int pick(const struct mount_table *table, long connection, struct handed *handed)
{
    const struct mount_line *ours = NULL;

    for (size_t i = 0; i < table->count; i++) {
        const struct mount_line *line = &table->lines[i];
        if ((ours && line->device == ours->device) || !may_be_ours(line, connection))
            continue;
        if (ours)
            return -EAGAIN;
        ours = line;
    }
    if (!ours)
        return -ENODEV;
    *handed = (struct handed){xstrdup(ours->point), ours->device, restrictions_of_line(ours),
                              mount_line_has(ours, "allow_other"),
                              mount_line_has(ours, "default_permissions")};
    return 0;
}

static int search(long connection, struct handed *handed, struct error *error)
{
    struct mount_table table;
    int err = mount_table_read(&table, error);

    if (!err)
        err = pick(&table, connection, handed);
    mount_table_free(&table);
    return err;
}

int handed_find(int fd, struct handed *handed, struct error *error)
{
    AUTO_FREE char *info = xasprintf("/proc/self/fdinfo/%d", fd);
    long connection = number_in(info, "fuse_connection:");
    int err = search(connection, handed, error);

    for (int tries = 1; err == -EAGAIN && tries < SEARCHES; tries++) {
        sleep_ms(SEARCH_PAUSE_MS);
        err = search(connection, handed, error);
    }
    if (err == -EAGAIN)
        return fail(error, err,
                    "/dev/fd/%d: this kernel does not say which of several mounts that is; unmount "
                    "it, and mount it while the others are idle, or without drop_privileges",
                    fd);
    if (err == -ENODEV)
        return fail(error, err, "/dev/fd/%d: is not mounted here; give a directory instead", fd);

    /* An alert's program would keep the mount waiting after the daemon had died. */
    fcntl(fd, F_SETFD, FD_CLOEXEC);
    return err;
}

/* Asking for nothing sends no request. */
static bool is_on(dev_t device, const char *path)
{
    struct statx x;

    return statx(AT_FDCWD, path, AT_STATX_DONT_SYNC | AT_SYMLINK_NOFOLLOW, 0, &x) == 0 &&
           makedev(x.stx_dev_major, x.stx_dev_minor) == device;
}

/* Follows `path` from `dir` a name at a time, so as to stop at the mount's root. */
static bool leads_onto(dev_t device, const char *dir, const char *path, int *links_left)
{
    AUTO_FREE char *names = xstrdup(path);
    AUTO_FREE char *reached = xstrdup(*path == '/' ? "/" : dir);

    for (char *rest = names; rest;) {
        AUTO_FREE char *above = reached;
        char target[PATH_MAX] = "";

        reached = path_join(above, strsep(&rest, "/"));
        if (is_on(device, reached))
            return true;
        if (readlink(reached, target, sizeof(target) - 1) > 0 && (*links_left)-- > 0 &&
            leads_onto(device, above, target, links_left))
            return true;
    }
    return false;
}

int handed_check_path(const struct handed *handed, const char *path, struct error *error)
{
    if (!handed->point || !path)
        return 0;

    AUTO_FREE char *here = *path == '/' ? NULL : getcwd(NULL, 0);
    AUTO_FREE char *full = path_join(here ? here : "", path);
    if (!leads_onto(handed->device, ".", full, &(int){MAX_LINKS}))
        return 0;
    return fail(error, -EDEADLK,
                "%s: is covered by the mount, which drop_privileges makes before crcfs starts; "
                "mount elsewhere, or without drop_privileges",
                quoted(path));
}

int handed_check_catalog(const struct handed *handed, const char *source, struct error *error)
{
    AUTO_FREE char *path = path_join(source, MARKER_PATH);
    struct marker marker;
    int err = handed_check_path(handed, path, error);

    /* What is wrong with a marker is told when the volume is opened. */
    if (err || !handed->point || marker_read(AT_FDCWD, path, &marker))
        return err;

    AUTO_FREE char *catalog = marker_catalog_path(source, marker.catalog);
    return handed_check_path(handed, catalog, error);
}

int handed_check_restrictions(const struct handed *handed, unsigned long needed,
                              struct error *error)
{
    struct short_text lacking = restrictions_text(needed & ~handed->restrictions);

    if (!handed->point || !*lacking.text)
        return 0;
    return fail(error, -EPERM,
                "%s: must be %s, for the sake of the source's disks or of uid=, gid= or a mask; "
                "under drop_privileges crcfs cannot see to that, so add %s to the options",
                quoted(handed->point), lacking.text, lacking.text);
}
