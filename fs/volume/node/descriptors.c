/* The descriptors that a node may have: its handles', a directory's cached one, or a pin. */
#include <fcntl.h>

#include "fs/volume/node/inside.h"

int node_take_fd(struct node *node)
{
    int fd = node->fd;

    for (size_t i = 0; fd >= 0 && node->type == S_IFDIR && i < DIRECTORY_FDS; i++)
        if (node->tree->cached[i] == node)
            node->tree->cached[i] = NULL;
    node->fd = -1;
    return fd;
}

struct open_fd *node_any_fd(struct node *node)
{
    lock_take(&node->tree->lock);
    struct open_fd *open_fd = node->open_fds;
    lock_drop(&node->tree->lock);
    return open_fd;
}

void node_add_fd(struct node *node, struct open_fd *open_fd)
{
    lock_take(&node->tree->lock);
    open_fd->next = node->open_fds;
    node->open_fds = open_fd;
    lock_drop(&node->tree->lock);
}

void node_remove_fd(struct node *node, struct open_fd *open_fd)
{
    lock_take(&node->tree->lock);
    struct open_fd **slot = &node->open_fds;
    while (*slot != open_fd)
        slot = &(*slot)->next;
    *slot = open_fd->next;
    if (!node->open_fds)
        node->whole_size = 0;
    lock_drop(&node->tree->lock);
}

int node_held_fd(struct node *node)
{
    lock_take(&node->tree->lock);
    int fd = node->open_fds ? node->open_fds->fd : node->fd;
    fd = fd < 0 ? -ESTALE : sys_result(fcntl(fd, F_DUPFD_CLOEXEC, 0));
    lock_drop(&node->tree->lock);
    return fd;
}

void node_cache_fd(struct node *dir, int fd)
{
    struct tree *tree = dir->tree;
    int evicted = -1;

    lock_take(&tree->lock);
    struct node **slot = dir->fd < 0 ? &tree->cached[tree->hand++ % DIRECTORY_FDS] : NULL;
    if (slot && !(*slot && (*slot)->fd_users)) {
        evicted = *slot ? node_take_fd(*slot) : -1;
        dir->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
        *slot = dir->fd < 0 ? NULL : dir;
    }
    lock_drop(&tree->lock);
    close_if_open(&evicted);
}

struct dir_fd node_cached_fd(struct node *dir)
{
    lock_take(&dir->tree->lock);
    struct dir_fd dir_fd = dir->fd < 0 ? (struct dir_fd){-ESTALE} : (struct dir_fd){dir->fd, dir};
    dir->fd_users += dir->fd >= 0;
    lock_drop(&dir->tree->lock);
    return dir_fd;
}

void dir_fd_put(struct dir_fd *dir_fd)
{
    struct node *dir = dir_fd->cached_in;

    if (dir) {
        lock_take(&dir->tree->lock);
        dir->fd_users--;
        lock_drop(&dir->tree->lock);
    } else {
        close_if_open(&dir_fd->fd);
    }
    *dir_fd = (struct dir_fd){-1};
}

/* Takes a permission bit away again, from the mode as it is now. */
static void clear_bits(int fd, mode_t bits)
{
    struct stat st;

    if (fstat(fd, &st) == 0)
        chmod(fd_path(fd).text, st.st_mode & ALLPERMS & ~bits);
}

int node_reopen_despite_mode(struct node *node, int fd, int flags)
{
    mode_t needed = (flags & O_ACCMODE) == O_WRONLY ? S_IWUSR : S_IRUSR;
    struct stat st;

    shared_lock_write(&node->tree->modes);
    bool added = fstat(fd, &st) == 0 && !(st.st_mode & needed) &&
                 chmod(fd_path(fd).text, (st.st_mode & ALLPERMS) | needed) == 0;
    int result = fd_reopen(fd, flags);
    if (added)
        clear_bits(fd, needed);
    shared_lock_drop(&node->tree->modes);
    return result;
}

void node_begin_mode_change(struct node *node)
{
    shared_lock_read(&node->tree->modes);
}

void node_end_mode_change(struct node *node)
{
    shared_lock_drop(&node->tree->modes);
}
