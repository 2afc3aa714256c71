/*
 * A mount that was made with allow_other but no default_permissions has its permissions checked
 * only from INIT on, which asks for ACLs. A call that began earlier has skipped its check of the
 * root, the one inode that there was, and its request looks like any other. So on such a mount the
 * daemon checks the root too, by its mode.
 */
#include <unistd.h>

#include "fs/mount/mount.h"

static bool is_in_group(fuse_req_t req, gid_t gid)
{
    if (fuse_req_ctx(req)->gid == gid)
        return true;

    AUTO_FREE gid_t *groups = xrealloc(NULL, NGROUPS_MAX, sizeof(gid_t));
    int count = fuse_req_getgroups(req, NGROUPS_MAX, groups);
    for (int i = 0; i < MIN(count, NGROUPS_MAX); i++)
        if (groups[i] == gid)
            return true;
    return false;
}

static bool grants(mode_t bits, int wanted)
{
    return (bits & (mode_t)wanted) == (mode_t)wanted;
}

static bool permits(fuse_req_t req, const struct stat *st, int wanted)
{
    bool group = grants(st->st_mode >> 3, wanted), others = grants(st->st_mode, wanted);

    if (fuse_req_ctx(req)->uid == st->st_uid)
        return wanted == AS_OWNER || grants(st->st_mode >> 6, wanted);
    if (wanted == AS_OWNER)
        return false;
    return group != others && is_in_group(req, st->st_gid) ? group : others;
}

bool root_guard_refuses(fuse_req_t req, fuse_ino_t ino, int wanted)
{
    struct mount *mount = mount_of(req);
    struct inode inode;

    if (!mount->guards_root || ino != FUSE_ROOT_ID || fuse_req_ctx(req)->uid == 0)
        return false;

    int err = node_stat(mount->root, &inode);
    if (!err)
        view_apply(&mount->view, &inode.st);
    if (!err && !permits(req, &inode.st, wanted))
        err = wanted == AS_OWNER ? -EPERM : -EACCES;
    if (err)
        reply_result(req, err);
    return err;
}
