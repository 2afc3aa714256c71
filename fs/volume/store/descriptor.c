#include "fs/volume/store/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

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
