/* The ioctls of lsattr pass through. No other does: it could change a file behind its sums. */
#include <linux/fs.h>
#include <sys/ioctl.h>

#include "fs/mount/mount.h"

union inode_flags {
    int flags;
    struct fsxattr extended;
};

/* 0 for a command that is not served. FS_IOC_GETFLAGS gives an int, though it names a long. */
static size_t answer_size(unsigned command)
{
    return command == FS_IOC_GETFLAGS     ? sizeof(int)
           : command == FS_IOC_FSGETXATTR ? sizeof(struct fsxattr)
                                          : 0;
}

static int ask_store(struct node *node, unsigned command, union inode_flags *answer)
{
    AUTO_CLOSE int fd = node_open(node, O_RDONLY, NULL, NULL);

    return fd < 0 ? fd : sys_result(ioctl(fd, command, answer));
}

void op_ioctl(fuse_req_t req, fuse_ino_t ino, unsigned command, void *argument,
              struct fuse_file_info *info, unsigned flags, const void *input, size_t input_size,
              size_t room)
{
    union inode_flags answer = {.extended = {0}};
    size_t size = answer_size(command);
    int err = size ? ask_store(node_of(req, ino), command, &answer) : -ENOTTY;

    (void)argument, (void)info, (void)flags, (void)input, (void)input_size;
    if (err)
        reply_result(req, err);
    else
        fuse_reply_ioctl(req, 0, &answer, MIN(size, room));
}
