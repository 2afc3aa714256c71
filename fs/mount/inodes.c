/* Finding inodes, and their attributes. */
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "fs/mount/mount.h"
#include "fs/volume/store/set_id.h"

/* How the kernel follows a file handle. It may know nothing of `ino`, which a client has kept. */
static void look_up_by_handle(fuse_req_t req, fuse_ino_t ino, bool wants_parent)
{
    struct node *node = NULL;
    struct inode inode;
    int err = volume_find_number(mount_of(req)->volume, ino, &node, &inode);

    if (!err && wants_parent && ino != FUSE_ROOT_ID) {
        AUTO_NODE struct node *child = node;
        node = node_parent(child);
        err = node ? node_stat(node, &inode) : -ESTALE;
        if (err)
            node_put_if_held(&node);
    }
    reply_entry(req, err, node, &inode);
}

static void look_up_name(fuse_req_t req, struct node *dir, const char *name)
{
    struct node *node = NULL;
    struct inode inode;
    int err = is_target_of_recasing(req, dir, name)
                  ? -ENOENT
                  : volume_lookup(mount_of(req)->volume, dir, name, &node, &inode);
    struct fuse_entry_param absent = {.entry_timeout = mount_of(req)->view.negative_timeout};

    if (err == -ENOENT && absent.entry_timeout > 0 && !node_folds(dir))
        fuse_reply_entry(req, &absent);
    else
        reply_entry(req, err, node, &inode);
}

void op_lookup(fuse_req_t req, fuse_ino_t parent, const char *name)
{
    if (!strcmp(name, ".") || !strcmp(name, ".."))
        look_up_by_handle(req, parent, name[1]);
    else if (!root_guard_refuses(req, parent, X_OK))
        look_up_name(req, node_of(req, parent), name);
}

void op_forget(fuse_req_t req, fuse_ino_t ino, uint64_t count)
{
    if (ino != FUSE_ROOT_ID)
        node_put(node_of(req, ino), count);
    fuse_reply_none(req);
}

/* A handle comes with it when a read nears the end. A smaller size would end that read cleanly. */
void op_getattr(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *info)
{
    struct node *node = node_of(req, ino);
    struct inode inode;
    bool has_handle = info && !is_door_fh(info->fh);
    int err = has_handle ? handle_stat(handle_of(info), &inode) : node_stat(node, &inode);

    if (!err && has_handle && node_changed_while_open(node, &inode) &&
        !(err = handle_check_size(handle_of(info))))
        err = handle_stat(handle_of(info), &inode);
    reply_attributes(req, err, node, &inode);
}

struct new_attributes {
    const struct stat *attr;
    int which;
};

#define OWNER (FUSE_SET_ATTR_UID | FUSE_SET_ATTR_GID)
#define TIMES (FUSE_SET_ATTR_ATIME | FUSE_SET_ATTR_MTIME)

static struct timespec time_to_set(int which, int given, int now, struct timespec time)
{
    return which & now     ? (struct timespec){0, UTIME_NOW}
           : which & given ? time
                           : (struct timespec){0, UTIME_OMIT};
}

static int set_attributes(int fd, void *context)
{
    const struct new_attributes *new = context;
    const struct stat *attr = new->attr;
    int which = new->which;
    struct timespec times[] = {
        time_to_set(which, FUSE_SET_ATTR_ATIME, FUSE_SET_ATTR_ATIME_NOW, attr->st_atim),
        time_to_set(which, FUSE_SET_ATTR_MTIME, FUSE_SET_ATTR_MTIME_NOW, attr->st_mtim),
    };

    /* The owner first, since changing it clears set-id bits. */
    if (which & OWNER &&
        fchownat(fd, "", which & FUSE_SET_ATTR_UID ? attr->st_uid : (uid_t)-1,
                 which & FUSE_SET_ATTR_GID ? attr->st_gid : (gid_t)-1, AT_EMPTY_PATH) < 0)
        return -errno;

    int err = which & FUSE_SET_ATTR_MODE ? fd_set_mode(fd, attr->st_mode & ALLPERMS) : 0;
    return !err && which & TIMES ? fd_set_times(fd, times) : err;
}

static int set_size(fuse_req_t req, fuse_ino_t ino, uint64_t size, struct fuse_file_info *info)
{
    AUTO_IDENTITY struct identity identity = {0};
    struct open_options options = {OPEN_WRITE | OPEN_ANY_MODE | OPEN_DAMAGED | OPEN_NOATIME,
                                   .cancel = cancel_of(req)};
    struct caller *caller = writer_of(req, &identity);
    struct handle *handle;

    if (info)
        return handle_truncate(handle_of(info), size, caller);

    int err = volume_open_file(mount_of(req)->volume, node_of(req, ino), &options, &handle);
    if (!err) {
        err = handle_truncate(handle, size, caller);
        handle_close(handle);
    }
    return err;
}

static int clear_set_id(int fd, void *unused)
{
    (void)unused;
    return set_id_clear(fd);
}

/* The kernel asks for that with a flag, or by setting nothing at all. */
static bool asks_to_clear_set_id(int which)
{
    return !which || (which & FUSE_SET_ATTR_KILL_SUID && !(which & OWNER));
}

/*
 * Under uid=, gid= or a mask, the kernel lets people change files that are not theirs on the store.
 * They must not leave a set-id program of their own making there, by a chmod or through a mapping.
 */
static bool has_borrowed_rights(fuse_req_t req)
{
    return view_overrides(&mount_of(req)->view) && fuse_req_ctx(req)->uid != 0;
}

/* A store such as mergerfs sees only that root writes, not that it has no capabilities. */
static bool passes_for_root(fuse_req_t req, const struct node *node)
{
    return !mount_of(req)->acts_as_callers && fuse_req_ctx(req)->uid != 0 && !node_is_local(node) &&
           geteuid() == 0;
}

int disarm_for_writing(fuse_req_t req, struct node *node)
{
    struct inode inode;

    if (!has_borrowed_rights(req) && !passes_for_root(req, node))
        return 0;

    int err = node_stat(node, &inode);
    if (err || !has_set_id(&inode))
        return err;
    return attributes_change(mount_of(req)->namespace, node, clear_set_id, NULL, false, &inode);
}

void op_setattr(fuse_req_t req, fuse_ino_t ino, struct stat *attr, int which,
                struct fuse_file_info *info)
{
    if (root_guard_refuses(req, ino, AS_OWNER))
        return;

    struct node *node = node_of(req, ino);
    struct inode inode;
    int err = which & FUSE_SET_ATTR_SIZE ? set_size(req, ino, (uint64_t)attr->st_size, info) : 0;

    if (has_borrowed_rights(req) && node_type(node) != S_IFDIR)
        attr->st_mode &= ~(mode_t)(S_ISUID | S_ISGID);
    if (!err && which & (OWNER | TIMES | FUSE_SET_ATTR_MODE))
        err = attributes_change(mount_of(req)->namespace, node, set_attributes,
                                &(struct new_attributes){attr, which}, which & FUSE_SET_ATTR_MTIME,
                                &inode);
    else if (!err)
        err = node_stat(node, &inode);
    if (!err && asks_to_clear_set_id(which) &&
        set_id_must_go(&inode, SET_ID_REQUEST, fuse_req_ctx(req)->uid))
        err = attributes_change(mount_of(req)->namespace, node, clear_set_id, NULL, false, &inode);
    reply_attributes(req, err, node, &inode);
}

/* Only asked when the daemon's own user is the only one. */
void op_access(fuse_req_t req, fuse_ino_t ino, int mask)
{
    AUTO_CLOSE int fd = node_open(node_of(req, ino), O_PATH, NULL, NULL);

    reply_result(req, fd < 0 ? fd : sys_result(access(fd_path(fd).text, mask)));
}

void op_readlink(fuse_req_t req, fuse_ino_t ino)
{
    AUTO_CLOSE int fd = node_open(node_of(req, ino), O_PATH, NULL, NULL);
    char target[PATH_MAX + 1];
    int length = fd < 0 ? fd : sys_result((int)readlinkat(fd, "", target, PATH_MAX));

    if (length < 0) {
        reply_result(req, length);
        return;
    }
    target[length] = '\0';
    fuse_reply_readlink(req, target);
}

void op_statfs(fuse_req_t req, fuse_ino_t ino)
{
    AUTO_CLOSE int fd = node_open(node_of(req, ino), O_PATH, NULL, NULL);
    struct statvfs fs;
    int err = fd < 0 ? fd : sys_result(fstatvfs(fd, &fs));

    if (err)
        reply_result(req, err);
    else
        fuse_reply_statfs(req, &fs);
}
