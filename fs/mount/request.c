/* From the kernel's terms to the volume's, and back. */
#include <signal.h>
#include <string.h>

#include "fs/mount/mount.h"
#include "fs/volume/home/backups.h"
#include "fs/volume/store/set_id.h"
#include "fs/volume/upkeep/upkeep.h"

_Static_assert(ROOT_NUMBER == FUSE_ROOT_ID, "the kernel is never told the root's number");

struct mount *mount_of(fuse_req_t req)
{
    return fuse_req_userdata(req);
}

struct node *node_of(fuse_req_t req, fuse_ino_t ino)
{
    return volume_numbered(mount_of(req)->volume, ino);
}

struct handle *handle_of(const struct fuse_file_info *info)
{
    return (struct handle *)(uintptr_t)info->fh;
}

static void complain_of_catalog(struct mount *mount)
{
    int64_t now = monotonic_ns(), due = mount->next_complaint;

    if (now >= due &&
        atomic_compare_exchange_strong(&mount->next_complaint, &due, now + 600 * NS_PER_S))
        log_error(
            "the catalog is damaged, and files that depend on that part give I/O errors; list "
            "them with: crcfs-verify %s ; then %s",
            quoted(mount->mountpoint),
            home_restore_advice(volume_upkeep(mount->volume)->home).text);
}

void reply_result(fuse_req_t req, int err)
{
    if (err == -ECATALOG)
        complain_of_catalog(mount_of(req));
    if (err == -ENOSYS) /* the kernel would never ask again, for any file */
        err = -EOPNOTSUPP;
    if (err == -ECANCELED)
        err = -EINTR;
    if (err == -EMOVING)
        err = -EBUSY;
    fuse_reply_err(req, -err >= FIRST_OWN_ERROR ? EIO : -err);
}

ino_t visible_inode(const struct mount *mount, dev_t device, ino_t inode)
{
    return device == node_device(mount->root) ? inode
                                              : inode ^ (hash_key(device, NULL, 0) | 1) << 40;
}

struct fuse_entry_param entry_of(fuse_req_t req, struct node *node, const struct inode *inode)
{
    /* A write can clear set-id bits behind the kernel's back, and exec must never see old ones. */
    bool set_id = has_set_id(inode);
    const struct view *view = &mount_of(req)->view;
    struct number number = volume_number(mount_of(req)->volume, node, inode);
    struct fuse_entry_param entry = {
        .ino = number.value,
        .generation = number.generation,
        .attr = inode->st,
        .attr_timeout = set_id || node_changed_while_open(node, inode) ? 0 : view->attr_timeout,
        .entry_timeout = node_has_other_spellings(node) ? 0 : view->entry_timeout,
    };

    entry.attr.st_size = MAX(entry.attr.st_size, (off_t)node_whole_size(node));
    entry.attr.st_ino = visible_inode(mount_of(req), inode->st.st_dev, inode->st.st_ino);
    view_apply(view, &entry.attr);
    if (restrictions_hide_device(mount_of(req)->restrictions, node))
        entry.attr.st_rdev = 0;

    /* Or cp -a would take it for a hard link, and copy the other file there without a read. */
    if (node_alias(node) == ALIAS_DISTINCT) {
        entry.attr.st_ino = visible_inode(mount_of(req), ~inode->st.st_dev, inode->st.st_ino);
        entry.attr.st_nlink = 1;
    }
    return entry;
}

void reply_entry(fuse_req_t req, int err, struct node *node, const struct inode *inode)
{
    if (err) {
        reply_result(req, err);
        return;
    }

    struct fuse_entry_param entry = entry_of(req, node, inode);
    if (fuse_reply_entry(req, &entry))
        node_put(node, 1);
}

void reply_attributes(fuse_req_t req, int err, struct node *node, const struct inode *inode)
{
    if (err) {
        reply_result(req, err);
        return;
    }

    struct fuse_entry_param entry = entry_of(req, node, inode);
    if (channel_opcode() == OPCODE_STATX)
        reply_statx(req, &entry, inode->btime);
    else
        fuse_reply_attr(req, &entry.attr, entry.attr_timeout);
}

/*
 * The kernel tells of any signal, but programs do not expect EINTR from a file. One that is fatal
 * shows as a pending SIGKILL, and the caller cannot die until it has its reply.
 */
static bool is_abandoned(void *req)
{
    if (fuse_session_exited(mount_of(req)->session))
        return true;
    if (!fuse_req_interrupted(req))
        return false;

    AUTO_FREE char *path = xasprintf("/proc/%d/status", fuse_req_ctx(req)->pid);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    char status[4096] = "";
    pread_full(fd, status, sizeof(status) - 1, 0);

    const char *pending = strstr(status, "\nSigPnd:");
    return pending && strtoull(strchr(pending, ':') + 1, NULL, 16) & 1U << (SIGKILL - 1);
}

struct cancel cancel_of(fuse_req_t req)
{
    return (struct cancel){is_abandoned, req};
}

void identity_at_exit(struct identity *identity)
{
    free(identity->many_groups);
}

static void load_groups(struct caller *caller)
{
    struct identity *identity = container_of(caller, struct identity, caller);
    int room = ARRAY_SIZE(identity->few_groups);
    int count = fuse_req_getgroups(identity->req, room, identity->few_groups);

    caller->groups = identity->few_groups;
    if (count > room) {
        room = count;
        caller->groups = identity->many_groups = xcalloc((size_t)room, sizeof(gid_t));
        count = fuse_req_getgroups(identity->req, room, identity->many_groups);
    }
    caller->group_count = (size_t)MAX(MIN(count, room), 0);
    caller->load_groups = NULL;
}

struct caller *writer_of(fuse_req_t req, struct identity *identity)
{
    const struct fuse_ctx *context = fuse_req_ctx(req);

    if (!mount_of(req)->acts_as_callers || (context->uid == 0 && context->gid == 0))
        return NULL;
    identity->req = req;
    identity->caller = (struct caller){context->uid, context->gid, .load_groups = load_groups};
    return &identity->caller;
}

struct caller *caller_of(fuse_req_t req, struct identity *identity)
{
    struct caller *caller = writer_of(req, identity);

    if (caller) {
        load_groups(caller);
        caller->permitted = true;
    }
    return caller;
}
