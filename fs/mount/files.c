/*
 * Open files. There is no handler for FLUSH, which would have nothing to report; for locks, which
 * the kernel then keeps itself; or for copy_file_range, so that copies are read and checked.
 */
#include <stdio.h>
#include <sys/sysmacros.h>

#include "fs/mount/mount.h"

#define KERNEL_FMODE_EXEC 040 /* in the flags of an open for execve() */

/* INIT can only lower the kernel's 128 KiB. Root can raise it, once INIT is over. */
static void read_far_ahead(struct mount *mount)
{
    if (atomic_flag_test_and_set(&mount->reads_far_ahead))
        return;

    AUTO_FREE char *path =
        xasprintf("/sys/class/bdi/%u:%u/read_ahead_kb", major(mount->device), minor(mount->device));
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd >= 0)
        dprintf(fd, "%d", (int)(HANDLE_MAX_IO / KIB));
}

void describe_handle(struct mount *mount, struct node *node, struct handle *handle,
                     struct fuse_file_info *info)
{
    read_far_ahead(mount);
    info->fh = (uintptr_t)handle;
    info->keep_cache = !handle_cache_is_stale(handle);
    info->direct_io = bypass_open(mount, node, info->flags);
}

void withdraw_handle(struct mount *mount, struct node *node, const struct fuse_file_info *info)
{
    bypass_close(mount, node, info->flags);
    handle_close(handle_of(info));
}

/* Whatever is read for a write-only handle is read to check it, and is no access of the user's. */
bool keeps_atime(const struct mount *mount, int flags)
{
    return mount->no_atime || flags & O_NOATIME || (flags & O_ACCMODE) == O_WRONLY;
}

static unsigned open_flags(const struct mount *mount, int flags)
{
    int access = flags & O_ACCMODE;

    return (access != O_RDONLY ? OPEN_WRITE : 0) | (flags & O_TRUNC ? OPEN_TRUNCATE : 0) |
           (keeps_atime(mount, flags) ? OPEN_NOATIME : 0) |
           (access == O_RDONLY && flags & O_DIRECT && !(flags & O_TRUNC) ? OPEN_UNCACHED : 0) |
           (access == O_WRONLY || flags & KERNEL_FMODE_EXEC ? OPEN_ANY_MODE : 0);
}

/* It shares nothing with other opens of the file: it neither uses their pages nor drops them. */
static void open_door(fuse_req_t req, struct fuse_file_info *info)
{
    info->fh = doors_new_fh(&mount_of(req)->doors);
    info->direct_io = info->keep_cache = true;
    fuse_reply_open(req, info);
}

/* A door has no handle. If this refuses, it has replied. */
static bool refuses_door(fuse_req_t req, const struct fuse_file_info *info)
{
    if (is_door_fh(info->fh))
        reply_result(req, -EBADF);
    return is_door_fh(info->fh);
}

static void open_file(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *info)
{
    AUTO_IDENTITY struct identity identity = {0};
    struct open_options options = {open_flags(mount_of(req), info->flags),
                                   writer_of(req, &identity), .cancel = cancel_of(req)};
    struct mount *mount = mount_of(req);
    struct node *node = node_of(req, ino);
    struct handle *handle;
    int err =
        info->flags & KERNEL_FMODE_EXEC ? restrictions_check_exec(mount->restrictions, node) : 0;

    if (!err && options.flags & OPEN_WRITE)
        err = disarm_for_writing(req, node);
    if (!err)
        err = volume_open_file(mount->volume, node, &options, &handle);
    if (err) {
        reply_result(req, err);
        return;
    }
    /*
     * With an old size the kernel would cut reads short. Dropping only attributes waits on no page.
     */
    if (handle_cache_is_stale(handle) && !(info->flags & O_TRUNC))
        fuse_lowlevel_notify_inval_inode(mount->session, ino, -1, 0);
    describe_handle(mount, node, handle, info);
    if (fuse_reply_open(req, info))
        withdraw_handle(mount, node, info);
}

void op_open(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *info)
{
    if (doors_are_meant(info->flags))
        open_door(req, info);
    else
        open_file(req, ino, info);
}

/* A short reply would mean the end of the file, so damage anywhere fails the whole request. */
void op_read(fuse_req_t req, fuse_ino_t ino, size_t size, off_t offset, struct fuse_file_info *info)
{
    if (refuses_door(req, info))
        return;

    struct pipeline *pipeline = volume_pipeline(mount_of(req)->volume);
    void *buffer = pipeline_get_buffer(pipeline);
    const void *data;
    ssize_t count = handle_read(handle_of(info), (uint64_t)offset, size, buffer, &data);

    refusals_note_caching(mount_of(req), ino);
    if (count < 0)
        reply_result(req, (int)count);
    else
        fuse_reply_buf(req, data, (size_t)count);
    pipeline_put_buffer(pipeline, buffer);
}

void op_write(fuse_req_t req, fuse_ino_t ino, const char *data, size_t size, off_t offset,
              struct fuse_file_info *info)
{
    AUTO_IDENTITY struct identity identity = {0};
    struct mount *mount = mount_of(req);
    /* The pieces of an O_DIRECT write can arrive in any order. */
    bool appends = (info->flags & (O_APPEND | O_DIRECT)) == O_APPEND;
    enum write_kind kind = info->writepage ? WRITE_MAPPED
                           : appends       ? WRITE_AT_END
                                           : WRITE_AT_OFFSET;
    ssize_t count = handle_write(handle_of(info), (uint64_t)offset, size, data, kind,
                                 writer_of(req, &identity));

    /* The kernel follows a synchronous write with an FSYNC only if it went through the cache. */
    bool syncs = count > 0 && info->flags & O_DSYNC && bypass_has_writer(mount, node_of(req, ino));
    int err =
        syncs ? handle_sync(handle_of(info), (info->flags & O_SYNC) != O_SYNC) : (int)MIN(count, 0);

    /* What a mapping wrote is still mapped. Pages past the end are dropped as the file grows. */
    bool drops = count < (ssize_t)size && !info->writepage;
    struct range write = {(uint64_t)offset, (uint64_t)offset + size};
    struct range refused = {write.start + (uint64_t)MAX(count, 0)};

    if (drops)
        refused.end = MIN(write.end, handle_size(handle_of(info)));
    else
        refusals_note_caching(mount, ino);
    if (err)
        reply_result(req, err);
    else
        fuse_reply_write(req, (size_t)count);
    if (drops)
        refusals_drop(mount, ino, write, refused);
}

void op_fallocate(fuse_req_t req, fuse_ino_t ino, int mode, off_t offset, off_t length,
                  struct fuse_file_info *info)
{
    AUTO_IDENTITY struct identity identity = {0};

    (void)ino;
    reply_result(req, handle_allocate(handle_of(info), mode, (uint64_t)offset, (uint64_t)length,
                                      writer_of(req, &identity)));
}

void op_lseek(fuse_req_t req, fuse_ino_t ino, off_t offset, int whence, struct fuse_file_info *info)
{
    if (refuses_door(req, info))
        return;

    off_t result = handle_seek(handle_of(info), (uint64_t)offset, whence);

    (void)ino;
    if (result < 0)
        reply_result(req, (int)result);
    else
        fuse_reply_lseek(req, result);
}

void op_fsync(fuse_req_t req, fuse_ino_t ino, int data_only, struct fuse_file_info *info)
{
    (void)ino;
    if (!refuses_door(req, info))
        reply_result(req, handle_sync(handle_of(info), data_only));
}

void op_release(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *info)
{
    if (is_door_fh(info->fh))
        doors_release(&mount_of(req)->doors, info->fh);
    else
        withdraw_handle(mount_of(req), node_of(req, ino), info);
    reply_result(req, 0);
}
