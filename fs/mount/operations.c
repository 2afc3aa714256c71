/* What is agreed with the kernel, and the table of handlers. */
#include "fs/mount/mount.h"

/*
 * Each capability is chosen here or in channel.c, whatever libfuse's defaults. Left out on purpose:
 * splicing and passthrough, which send unchecked bytes; the writeback cache, under which sums would
 * lag; and AUTO_INVAL_DATA, which drops a file's cache at every write.
 */
static void op_init(void *context, struct fuse_conn_info *connection)
{
    struct mount *mount = context;
    unsigned wanted = FUSE_CAP_ASYNC_READ | FUSE_CAP_ASYNC_DIO | FUSE_CAP_ATOMIC_O_TRUNC |
                      FUSE_CAP_DONT_MASK | FUSE_CAP_READDIRPLUS | FUSE_CAP_READDIRPLUS_AUTO |
                      FUSE_CAP_IOCTL_DIR | FUSE_CAP_EXPORT_SUPPORT |
                      (mount->shared ? FUSE_CAP_POSIX_ACL : 0);

    connection->want = connection->capable & wanted;
    connection->max_write = HANDLE_MAX_IO;
    connection->max_read = mount->max_read;
}

const struct fuse_lowlevel_ops operations = {
    .init = op_init,
    .lookup = op_lookup,
    .forget = op_forget,
    .getattr = op_getattr,
    .setattr = op_setattr,
    .access = op_access,
    .readlink = op_readlink,
    .statfs = op_statfs,
    .ioctl = op_ioctl,

    .create = op_create,
    .mknod = op_mknod,
    .mkdir = op_mkdir,
    .symlink = op_symlink,
    .link = op_link,
    .unlink = op_unlink,
    .rmdir = op_rmdir,
    .rename = op_rename,
    .opendir = op_opendir,
    .readdir = op_readdir,
    .readdirplus = op_readdirplus,
    .fsyncdir = op_fsyncdir,
    .releasedir = op_releasedir,

    .open = op_open,
    .read = op_read,
    .write = op_write,
    .fallocate = op_fallocate,
    .lseek = op_lseek,
    .fsync = op_fsync,
    .release = op_release,

    .getxattr = op_getxattr,
    .setxattr = op_setxattr,
    .listxattr = op_listxattr,
    .removexattr = op_removexattr,
};
