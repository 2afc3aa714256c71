/*
 * Renaming "notes" to "Notes", in a directory that takes the two for one name.
 *
 * The kernel looks both up, finds one inode, and returns success without asking us for anything.
 * Its own FAT driver gets round that by denying that the second exists, when it is looked up as the
 * target of a rename. FUSE does not say what a lookup is for, but the caller's system call does.
 */
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "fs/mount/mount.h"

/* A path as a system call takes it. */
struct argument {
    uint64_t dir_fd;
    char path[PATH_MAX];
};

/* Without any slashes at its end. */
static bool read_path(int memory, uint64_t dir_fd, uint64_t address, struct argument *out)
{
    *out = (struct argument){dir_fd};
    if (pread(memory, out->path, sizeof(out->path) - 1, (off_t)address) <= 0)
        return false;
    for (size_t length = strlen(out->path); length && out->path[length - 1] == '/';)
        out->path[--length] = '\0';
    return true;
}

/* False unless the thread is in a rename, and may be looked at. */
static bool read_rename(pid_t thread, struct argument *from, struct argument *to)
{
    AUTO_FREE char *call_path = xasprintf("/proc/%d/syscall", thread);
    AUTO_FREE char *memory_path = xasprintf("/proc/%d/mem", thread);
    AUTO_CLOSE int fd = open(call_path, O_RDONLY | O_CLOEXEC);
    char text[256] = "", *rest = text;
    uint64_t call[5];

    /* It says "running" until the caller has gone to sleep on our reply. */
    for (int tries = 0; pread(fd, text, sizeof(text) - 1, 0) > 0 && *text == 'r' && tries < 1000;
         tries++)
        sleep_ms(1);
    for (size_t i = 0; i < ARRAY_SIZE(call); i++)
        call[i] = strtoull(rest, &rest, 0);

    bool has_dir_fds = call[0] == SYS_renameat2, is_rename = false;
#ifdef SYS_renameat
    has_dir_fds |= call[0] == SYS_renameat;
#endif
#ifdef SYS_rename
    is_rename = call[0] == SYS_rename;
#endif
    AUTO_CLOSE int memory = is_rename || has_dir_fds ? open(memory_path, O_RDONLY | O_CLOEXEC) : -1;
    if (has_dir_fds)
        return read_path(memory, call[1], call[2], from) && read_path(memory, call[3], call[4], to);
    return is_rename && read_path(memory, 0, call[1], from) && read_path(memory, 0, call[2], to);
}

bool is_target_of_recasing(fuse_req_t req, struct node *dir, const char *name)
{
    AUTO_FREE char *listed = NULL;
    struct argument from, to;

    if (!node_folds(dir) || node_spell(dir, name, &listed) || !listed ||
        !read_rename(fuse_req_ctx(req)->pid, &from, &to))
        return false;

    /* Only a file's own other spelling is denied, so nothing can be replaced unchecked. */
    size_t above = (size_t)(basename(to.path) - to.path);
    return from.dir_fd == to.dir_fd && !strncmp(from.path, to.path, above) &&
           !strcmp(to.path + above, name) && !strcmp(from.path + above, listed);
}
