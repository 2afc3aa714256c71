/* Making, removing, renaming and listing names. A directory's file handle is its descriptor. */
#include <dirent.h>
#include <unistd.h>

#include "fs/mount/mount.h"

static int make(fuse_req_t req, fuse_ino_t parent, const char *name, struct making making,
                struct node **node, struct inode *inode)
{
    AUTO_IDENTITY struct identity identity = {0};

    making.umask = fuse_req_ctx(req)->umask;
    making.caller = caller_of(req, &identity);

    /* A daemon that acts as itself owns what it makes, so another's program would run as it. */
    if (!making.caller && fuse_req_ctx(req)->uid != geteuid())
        making.mode &= ~(mode_t)(S_ISUID | S_ISGID);
    return names_make(mount_of(req)->namespace, node_of(req, parent), name, &making, node, inode);
}

static void make_and_reply(fuse_req_t req, fuse_ino_t parent, const char *name,
                           struct making making)
{
    struct node *node;
    struct inode inode;
    int err = make(req, parent, name, making, &node, &inode);

    reply_entry(req, err, node, &inode);
}

void op_create(fuse_req_t req, fuse_ino_t parent, const char *name, mode_t mode,
               struct fuse_file_info *info)
{
    if (root_guard_refuses(req, parent, W_OK | X_OK))
        return;

    struct mount *mount = mount_of(req);
    struct handle *handle;
    struct node *node;
    struct inode inode;
    bool unnamed = channel_opcode() == OPCODE_TMPFILE; /* overlayfs sets no O_TMPFILE */
    struct making making = {mode, .handle = &handle, .no_atime = keeps_atime(mount, info->flags)};
    int err = make(req, parent, unnamed ? NULL : name, making, &node, &inode);

    /* It has just appeared outside the mount. The kernel is to look again, and check rights. */
    if (err == -EEXIST && !(info->flags & O_EXCL))
        err = -ESTALE;
    if (err) {
        reply_result(req, err);
        return;
    }

    struct fuse_entry_param entry = entry_of(req, node, &inode);
    describe_handle(mount, node, handle, info);
    if (fuse_reply_create(req, &entry, info)) {
        withdraw_handle(mount, node, info);
        node_put(node, 1);
    }
}

void op_mknod(fuse_req_t req, fuse_ino_t parent, const char *name, mode_t mode, dev_t device)
{
    make_and_reply(req, parent, name, (struct making){mode, .device = device});
}

void op_mkdir(fuse_req_t req, fuse_ino_t parent, const char *name, mode_t mode)
{
    make_and_reply(req, parent, name, (struct making){S_IFDIR | mode});
}

void op_symlink(fuse_req_t req, const char *target, fuse_ino_t parent, const char *name)
{
    make_and_reply(req, parent, name, (struct making){S_IFLNK, .target = target});
}

void op_link(fuse_req_t req, fuse_ino_t ino, fuse_ino_t parent, const char *name)
{
    struct node *node = node_of(req, ino);
    struct inode inode;
    int err = names_link(mount_of(req)->namespace, node, node_of(req, parent), name, &inode);

    reply_entry(req, err, err ? NULL : node_get(node), &inode);
}

void op_unlink(fuse_req_t req, fuse_ino_t parent, const char *name)
{
    reply_result(req, names_remove(mount_of(req)->namespace, node_of(req, parent), name, false));
}

void op_rmdir(fuse_req_t req, fuse_ino_t parent, const char *name)
{
    reply_result(req, names_remove(mount_of(req)->namespace, node_of(req, parent), name, true));
}

void op_rename(fuse_req_t req, fuse_ino_t parent, const char *name, fuse_ino_t new_parent,
               const char *new_name, unsigned flags)
{
    reply_result(req, names_rename(mount_of(req)->namespace, node_of(req, parent), name,
                                   node_of(req, new_parent), new_name, flags));
}

void op_opendir(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *info)
{
    if (root_guard_refuses(req, ino, R_OK))
        return;

    int fd = node_open(node_of(req, ino), O_RDONLY, NULL, NULL);

    /* Only the owner and root may ask for that, and others are served all the same. */
    if (fd >= 0 && (mount_of(req)->no_diratime || info->flags & O_NOATIME))
        fcntl(fd, F_SETFL, O_NOATIME);
    info->fh = (uint64_t)fd;
    if (fd < 0)
        reply_result(req, fd);
    else if (fuse_reply_open(req, info))
        close(fd);
}

struct listing {
    fuse_req_t req;
    struct node *dir;
    bool plus;
    char *reply;
    size_t used, size;
};

/*
 * A directory that was reached by a file handle is found among its parent's by this number. For a
 * subvolume or a mount, the store lists another than its stat gives.
 */
static ino_t number_in_listing(const struct listing *l, const struct dirent64 *child)
{
    AUTO_NODE struct node *node = NULL;
    struct inode inode;
    bool looked = (child->d_type == DT_DIR || child->d_type == DT_UNKNOWN) &&
                  !node_lookup(l->dir, child->d_name, &node, &inode);

    return looked ? visible_inode(mount_of(l->req), inode.st.st_dev, inode.st.st_ino)
                  : visible_inode(mount_of(l->req), node_device(l->dir), child->d_ino);
}

/* False if there is no room for it. */
static bool list(struct listing *l, const struct dirent64 *child)
{
    struct fuse_entry_param entry = {.attr.st_mode = DTTOIF(child->d_type)};
    const char *name = child->d_name;
    size_t room = l->size - l->used;
    struct node *node;
    struct inode inode;

    size_t needed = l->plus ? fuse_add_direntry_plus(l->req, NULL, 0, name, NULL, 0)
                            : fuse_add_direntry(l->req, NULL, 0, name, NULL, 0);
    if (needed > room)
        return false;
    if (l->plus && !volume_lookup(mount_of(l->req)->volume, l->dir, name, &node, &inode))
        entry = entry_of(l->req, node, &inode);
    else
        entry.attr.st_ino = number_in_listing(l, child);
    if (l->plus)
        fuse_add_direntry_plus(l->req, l->reply + l->used, room, name, &entry, child->d_off);
    else
        fuse_add_direntry(l->req, l->reply + l->used, room, name, &entry.attr, child->d_off);
    l->used += needed;
    return true;
}

static void read_directory(fuse_req_t req, fuse_ino_t ino, size_t size, off_t offset, int fd,
                           bool plus)
{
    /* About as much of the store's listing as will fit: what does not has to be read again. */
    size_t batch_size = MAX(plus ? size / 5 : size * 3 / 4, 2 * sizeof(struct dirent64));
    AUTO_FREE char *batch = xrealloc(NULL, batch_size, 1);
    AUTO_FREE char *reply = xrealloc(NULL, size, 1);
    struct listing listing = {req, node_of(req, ino), plus, reply, 0, size};
    ssize_t count = lseek(fd, offset, SEEK_SET);

    while (count >= 0 && listing.used == 0 && (count = getdents64(fd, batch, batch_size)) > 0) {
        const struct dirent64 *child;
        for (ssize_t at = 0; at < count; at += child->d_reclen) {
            child = (const struct dirent64 *)(batch + at);
            if (!node_hides(listing.dir, child->d_name) && !list(&listing, child))
                break;
        }
    }
    if (count < 0)
        reply_result(req, -errno);
    else
        fuse_reply_buf(req, reply, listing.used);
}

void op_readdir(fuse_req_t req, fuse_ino_t ino, size_t size, off_t offset,
                struct fuse_file_info *info)
{
    read_directory(req, ino, size, offset, (int)info->fh, false);
}

void op_readdirplus(fuse_req_t req, fuse_ino_t ino, size_t size, off_t offset,
                    struct fuse_file_info *info)
{
    read_directory(req, ino, size, offset, (int)info->fh, true);
}

void op_fsyncdir(fuse_req_t req, fuse_ino_t ino, int data_only, struct fuse_file_info *info)
{
    (void)ino;
    reply_result(req, sys_result(data_only ? fdatasync((int)info->fh) : fsync((int)info->fh)));
}

void op_releasedir(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *info)
{
    (void)ino;
    doors_release(&mount_of(req)->doors, info->fh);
    close((int)info->fh);
    reply_result(req, 0);
}
