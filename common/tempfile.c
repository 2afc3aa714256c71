#include "common/tempfile.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/text.h"

#define PREFIX ".crcfs-copy-"

static char *random_name(void)
{
    return xasprintf(PREFIX "%016llx", (unsigned long long)random_number());
}

static void for_each_name(int dir_fd, void (*visit)(int dir_fd, const char *name))
{
    int fd = openat(dir_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *dir = fd < 0 ? NULL : fdopendir(fd);

    if (!dir) {
        close_if_open(&fd);
        return;
    }
    for (const struct dirent *entry; (entry = readdir(dir));)
        visit(dir_fd, entry->d_name);
    closedir(dir);
}

static void remove_file(int dir_fd, const char *name)
{
    unlinkat(dir_fd, name, 0);
}

/* `fd` is open on it. Another user could rename any directory so, and it is not ours to empty. */
static void remove_either(int dir_fd, const char *name, int fd)
{
    struct stat st;

    if (fstat(fd, &st) < 0 || !S_ISDIR(st.st_mode)) {
        remove_file(dir_fd, name);
    } else if (st.st_uid == geteuid() && !(st.st_mode & (S_IRWXG | S_IRWXO))) {
        for_each_name(fd, remove_file);
        unlinkat(dir_fd, name, AT_REMOVEDIR);
    }
}

static void remove_if_abandoned(int dir_fd, const char *name)
{
    if (!after_prefix(name, PREFIX))
        return;

    AUTO_CLOSE int fd =
        openat(dir_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) == 0)
        remove_either(dir_fd, name, fd);
}

void tempfile_sweep(int dir_fd)
{
    for_each_name(dir_fd, remove_if_abandoned);
}

static int create(int dir_fd, const char *name, bool is_directory)
{
    if (!is_directory)
        return sys_result(openat(dir_fd, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (mkdirat(dir_fd, name, 0700) < 0)
        return -errno;

    int fd = openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return fd < 0 && errno == ENOENT ? -EAGAIN : sys_result(fd);
}

/* A sweep can take it before it is locked, and then it is made again. */
static int open_named(struct tempfile *file, bool is_directory)
{
    for (;;) {
        AUTO_FREE char *name = random_name();
        int fd = create(file->dir_fd, name, is_directory);
        if (fd == -EAGAIN)
            continue;
        if (fd < 0)
            return fd;
        flock(fd, LOCK_EX);
        if (faccessat(file->dir_fd, name, F_OK, AT_EACCESS) == 0 || errno != ENOENT) {
            *file = (struct tempfile){file->dir_fd, fd, xstrdup(name)};
            return 0;
        }
        close(fd);
    }
}

int tempfile_open(struct tempfile *file, int dir_fd)
{
    tempfile_sweep(dir_fd);
    *file = (struct tempfile){dir_fd, openat(dir_fd, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600)};
    if (file->fd < 0)
        return open_named(file, false);
    flock(file->fd, LOCK_EX); /* it has a name for a moment as it is kept */
    return 0;
}

int tempfile_open_directory(struct tempfile *file, int dir_fd)
{
    tempfile_sweep(dir_fd);
    *file = (struct tempfile){dir_fd, -1};
    return open_named(file, true);
}

static int give_name(const struct tempfile *file, const char *name)
{
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", file->fd);

    return sys_result(linkat(AT_FDCWD, path, file->dir_fd, name, AT_SYMLINK_FOLLOW));
}

int tempfile_keep(struct tempfile *file, const char *name)
{
    int err = sys_result(fsync(file->fd));

    if (!err && !file->name)
        err = give_name(file, name);
    if (err == -EEXIST) { /* only a rename can replace a file */
        file->name = random_name();
        err = give_name(file, file->name);
    }
    if (!err && file->name)
        err = sys_result(renameat(file->dir_fd, file->name, file->dir_fd, name));
    if (err)
        return err;
    free(file->name);
    file->name = NULL;
    flock(file->fd, LOCK_UN);
    return sync_directory(file->dir_fd);
}

void tempfile_close(struct tempfile *file)
{
    if (file->name)
        remove_either(file->dir_fd, file->name, file->fd);
    close_if_open(&file->fd);
    free(file->name);
    *file = NO_TEMPFILE;
}
