/* Extended attributes pass through, except that crcfs answers for its own names. */
#include <linux/limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/xattr.h>

#include "fs/jobs/owner/wire.h"
#include "fs/mount/mount.h"
#include "fs/volume/store/set_id.h"

static bool is_acl(const char *name)
{
    return after_prefix(name, "system.posix_acl_");
}

/* The kernel would go by a file's ACL rather than by the mode that a mask gives it. */
static bool is_overridden(const struct mount *mount, const char *name)
{
    return view_has_mask(&mount->view) && !strcmp(name, "system.posix_acl_access");
}

/* A `size` of 0 asks for the length alone. */
static void reply_value(fuse_req_t req, const char *value, ssize_t length, size_t size)
{
    if (length < 0)
        reply_result(req, (int)length);
    else if (size == 0)
        fuse_reply_xattr(req, (size_t)length);
    else if ((size_t)length > size)
        reply_result(req, -ERANGE);
    else
        fuse_reply_buf(req, value, (size_t)length);
}

static ssize_t get_stored(struct node *node, const char *name, char *value, size_t size)
{
    AUTO_CLOSE int fd = node_open(node, O_PATH, NULL, NULL);
    int length = fd < 0 ? fd : fd_get_xattr(fd, name, value, size);

    /* The kernel would refuse all access, rather than go by the mode. */
    return length == -EOPNOTSUPP && is_acl(name) ? -ENODATA : length;
}

void op_getxattr(fuse_req_t req, fuse_ino_t ino, const char *name, size_t size)
{
    AUTO_FREE char *value = NULL;
    ssize_t length;

    if (is_own_xattr(mount_of(req), name)) {
        int err = get_own_xattr(req, node_of(req, ino), name, &value);
        length = err ? err : (ssize_t)strlen(value);
    } else if (is_overridden(mount_of(req), name)) {
        length = -ENODATA;
    } else {
        value = xrealloc(NULL, size, 1);
        length = get_stored(node_of(req, ino), name, value, size);
    }
    reply_value(req, value, length, size);
}

struct xattr_change {
    const char *name, *value;
    size_t size;
    int flags;
    const struct caller *caller;
};

static int set_stored(int fd, void *context)
{
    const struct xattr_change *change = context;

    caller_enter(change->caller);
    int result =
        setxattr(fd_path(fd).text, change->name, change->value, change->size, change->flags);
    caller_leave(change->caller);
    return sys_result(result);
}

void op_setxattr(fuse_req_t req, fuse_ino_t ino, const char *name, const char *value, size_t size,
                 int flags)
{
    if (root_guard_refuses(req, ino, AS_OWNER))
        return;

    /* Whether an ACL clears the set-gid bit depends on who sets it. */
    AUTO_IDENTITY struct identity identity = {0};
    struct xattr_change change = {name, value, size, flags,
                                  is_acl(name) ? caller_of(req, &identity) : NULL};
    struct inode inode;

    /* Stored on the root of a FUSE source, these would make the source pass for a mount. */
    if (!strcmp(name, WIRE_ADDRESS_XATTR) || !strcmp(name, DOOR_XATTR))
        reply_result(req, -EPERM);
    else if (!strcmp(name, DOOR_TICKET_XATTR))
        reply_result(req,
                     doors_stamp_ticket(&mount_of(req)->doors, node_of(req, ino), value, size));
    else
        reply_result(req, attributes_change(mount_of(req)->namespace, node_of(req, ino), set_stored,
                                            &change, false, &inode));
}

/* The kernel removes capabilities before a write. A user's daemon may do that only by a chown. */
static int remove_stored(int fd, void *name)
{
    int err = sys_result(removexattr(fd_path(fd).text, name));

    return err == -EPERM && !strcmp(name, "security.capability") ? set_id_clear(fd) : err;
}

void op_removexattr(fuse_req_t req, fuse_ino_t ino, const char *name)
{
    if (root_guard_refuses(req, ino, AS_OWNER))
        return;

    struct inode inode;
    int err = attributes_change(mount_of(req)->namespace, node_of(req, ino), remove_stored,
                                (char *)name, false, &inode);

    /* Programs that make one list match another remove what list_xattrs shows. */
    reply_result(req, (err == -ENODATA || err == -EOPNOTSUPP) && is_own_xattr(mount_of(req), name)
                          ? 0
                          : err);
}

/* Drops the names that crcfs answers for, and those shown only because the daemon is root. */
static ssize_t filter_names(const struct mount *mount, char *names, ssize_t length, bool privileged)
{
    ssize_t kept = 0;

    for (ssize_t at = 0, size; at < length; at += size) {
        size = (ssize_t)strlen(names + at) + 1;
        if (is_own_xattr(mount, names + at) || is_overridden(mount, names + at) ||
            (!privileged && after_prefix(names + at, "trusted.")))
            continue;
        memmove(names + kept, names + at, (size_t)size);
        kept += size;
    }
    return kept;
}

void op_listxattr(fuse_req_t req, fuse_ino_t ino, size_t size)
{
    struct mount *mount = mount_of(req);
    struct node *node = node_of(req, ino);
    checksum_set listed =
        mount->list_xattrs && node_type(node) == S_IFREG ? volume_info(mount->volume).kept : 0;
    AUTO_FREE char *names =
        xrealloc(NULL, XATTR_LIST_MAX + CHECKSUM_COUNT * (XATTR_NAME_MAX + 1), 1);
    AUTO_CLOSE int fd = node_open(node, O_PATH, NULL, NULL);
    ssize_t length =
        fd < 0 ? fd : sys_result((int)listxattr(fd_path(fd).text, names, XATTR_LIST_MAX));

    if (length == -EOPNOTSUPP)
        length = 0;
    if (length >= 0) {
        length = filter_names(mount, names, length, fuse_req_ctx(req)->uid == 0);
        for_each_checksum(id, listed)
            length += sprintf(names + length, "user.%s", checksum_name(id)) + 1;
    }
    reply_value(req, names, length, size);
}
