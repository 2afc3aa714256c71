/* The descriptors that a node may have: its handles', a directory's cached one, or a pin. */
#include <fcntl.h>

#include "fs/volume/internal.h"

int node_take_fd(struct node *node)
{
    int fd = node->fd;

    for (size_t i = 0; fd >= 0 && node->type == S_IFDIR && i < DIRECTORY_FDS; i++)
        if (node->tree->cached[i] == node)
            node->tree->cached[i] = NULL;
    node->fd = -1;
    return fd;
}

bool node_is_open(struct node *node)
{
    busy_mutex_lock(&node->tree->mutex);
    bool is_open = node->loans;
    pthread_mutex_unlock(&node->tree->mutex);
    return is_open;
}

void node_lend(struct node *node, struct loan *loan)
{
    busy_mutex_lock(&node->tree->mutex);
    loan->next = node->loans;
    node->loans = loan;
    pthread_mutex_unlock(&node->tree->mutex);
}

void node_reclaim(struct node *node, struct loan *loan)
{
    busy_mutex_lock(&node->tree->mutex);
    struct loan **slot = &node->loans;
    while (*slot != loan)
        slot = &(*slot)->next;
    *slot = loan->next;
    pthread_mutex_unlock(&node->tree->mutex);
}

int node_held_fd(struct node *node)
{
    busy_mutex_lock(&node->tree->mutex);
    int fd = node->loans ? node->loans->fd : node->fd;
    fd = fd < 0 ? -ESTALE : sys_result(fcntl(fd, F_DUPFD_CLOEXEC, 0));
    pthread_mutex_unlock(&node->tree->mutex);
    return fd;
}

void node_cache_fd(struct node *dir, int fd)
{
    struct tree *tree = dir->tree;
    int evicted = -1;

    busy_mutex_lock(&tree->mutex);
    struct node **slot = dir->fd < 0 ? &tree->cached[tree->hand++ % DIRECTORY_FDS] : NULL;
    if (slot && !(*slot && (*slot)->borrowers)) {
        evicted = *slot ? node_take_fd(*slot) : -1;
        dir->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
        *slot = dir->fd < 0 ? NULL : dir;
    }
    pthread_mutex_unlock(&tree->mutex);
    close_if_open(&evicted);
}

struct dir_fd node_borrow_fd(struct node *dir)
{
    busy_mutex_lock(&dir->tree->mutex);
    struct dir_fd dir_fd = dir->fd < 0 ? (struct dir_fd){-ESTALE} : (struct dir_fd){dir->fd, dir};
    dir->borrowers += dir->fd >= 0;
    pthread_mutex_unlock(&dir->tree->mutex);
    return dir_fd;
}

void dir_fd_put(struct dir_fd *dir_fd)
{
    struct node *dir = dir_fd->lender;

    if (dir) {
        busy_mutex_lock(&dir->tree->mutex);
        dir->borrowers--;
        pthread_mutex_unlock(&dir->tree->mutex);
    } else {
        close_if_open(&dir_fd->fd);
    }
    *dir_fd = (struct dir_fd){-1};
}
