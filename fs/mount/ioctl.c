/*
 * The ioctls of lsattr pass through. No other does: it could change a file behind its sums. Those
 * of crcfs's own tools go to doors.c.
 */
#include <linux/fs.h>
#include <string.h>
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

static void serve_door(fuse_req_t req, struct knock knock, const void *input, size_t input_size,
                       size_t room)
{
    struct mount *mount = mount_of(req);
    struct door_parcel parcel = {0};

    if (input_size)
        memcpy(&parcel, input, MIN(input_size, sizeof(parcel)));
    knock.parcel = &parcel;

    int count = doors_serve(&mount->doors, mount->volume, &knock);
    if (count < 0)
        reply_result(req, count);
    else
        fuse_reply_ioctl(req, count, &parcel,
                         MIN(offsetof(struct door_parcel, data) + (size_t)count, room));
}

void op_ioctl(fuse_req_t req, fuse_ino_t ino, unsigned command, void *argument,
              struct fuse_file_info *info, unsigned flags, const void *input, size_t input_size,
              size_t room)
{
    union inode_flags answer = {.extended = {0}};
    size_t size = answer_size(command);

    (void)flags;
    if (!size) {
        serve_door(req,
                   (struct knock){command, fuse_req_ctx(req)->uid, info->fh, node_of(req, ino),
                                  (uintptr_t)argument},
                   input, input_size, room);
        return;
    }

    int err = ask_store(node_of(req, ino), command, &answer);
    if (err)
        reply_result(req, err);
    else
        fuse_reply_ioctl(req, 0, &answer, MIN(size, room));
}
