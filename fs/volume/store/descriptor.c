#include "fs/volume/store/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>

struct short_text fd_path(int fd)
{
    struct short_text path;

    snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", fd);
    return path;
}

int fd_reopen(int fd, int flags)
{
    return sys_result(open(fd_path(fd).text, flags | O_CLOEXEC));
}

int fd_reopen_quietly(int fd, int flags)
{
    int result = fd_reopen(fd, flags | O_RDONLY | O_NOATIME);

    return result == -EPERM ? fd_reopen(fd, flags | O_RDONLY) : result;
}

int fd_set_mode(int fd, mode_t mode)
{
    int err = sys_result(fchmod(fd, mode));

    return err == -EBADF ? sys_result(chmod(fd_path(fd).text, mode)) : err;
}

int fd_set_times(int fd, const struct timespec times[static 2])
{
    int err = sys_result(futimens(fd, times));

    return err == -EBADF ? sys_result(utimensat(AT_FDCWD, fd_path(fd).text, times, 0)) : err;
}

int fd_get_xattr(int fd, const char *name, void *value, size_t size)
{
    int length = sys_result((int)fgetxattr(fd, name, value, size));

    return length == -EBADF ? sys_result((int)getxattr(fd_path(fd).text, name, value, size))
                            : length;
}
