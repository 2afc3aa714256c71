/*
 * From a name to a node, and from a node to its inode.
 *
 * These take no lock across I/O, so a rename can get between the table and the disk. When that
 * may have happened they try once more, under volume.names.
 */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "fs/volume/internal.h"

static int try_lookup(struct node *dir, const char *name, struct node **node, struct inode *inode)
{
    struct volume *volume = dir->tree->volume;
    uint32_t changes = node_changes(dir);
    AUTO_CLOSE int dir_fd = node_open(dir, O_PATH, NULL, NULL);
    int err = dir_fd < 0 ? dir_fd : store_stat(&volume->store, dir_fd, name, inode);

    if (!err && home_is(&volume->home, inode))
        err = -ENOENT; /* under another spelling, or through a bind mount */
    return err ? err : node_found(dir, name, inode, changes, node);
}

int node_lookup(struct node *dir, const char *name, struct node **node, struct inode *inode)
{
    struct volume *volume = dir->tree->volume;

    if (!*name || !strcmp(name, ".") || !strcmp(name, "..") || volume_hides(dir, name))
        return -ENOENT;

    int err = try_lookup(dir, name, node, inode);
    if (err == -EAGAIN) {
        pthread_mutex_lock(&volume->names);
        err = try_lookup(dir, name, node, inode);
        pthread_mutex_unlock(&volume->names);
    }
    return err;
}

int node_resolve(struct tree *tree, const char *path, struct node **out, struct inode *inode)
{
    AUTO_FREE char *copy = xstrdup(path);
    struct node *node = node_get(tree->root);
    char *rest = *copy ? copy : NULL;
    int err = rest ? 0 : node_stat(node, inode);

    while (rest && !err) {
        AUTO_NODE struct node *dir = node;
        node = NULL;
        err = dir->type == S_IFDIR ? node_lookup(dir, strsep(&rest, "/"), &node, inode) : -ENOENT;
    }
    if (err)
        node_at_exit(&node);
    else
        *out = node;
    return err;
}

/* Whether an error could come from some other thing standing at the name. */
static bool is_misdirection(int err)
{
    return err == -ENOENT || err == -ELOOP || err == -ENOTDIR || err == -EISDIR || err == -ENXIO;
}

#define STAT_ONLY (-1)

/* Returns a descriptor, or 0 for STAT_ONLY. */
static int reach_at(struct node *node, const struct place *place, int flags, struct inode *inode)
{
    const struct store *store = &node->tree->volume->store;
    AUTO_CLOSE int dir_fd = node_open(place->dir, O_PATH, NULL, NULL);
    int fd = -1, err = MIN(dir_fd, 0);

    if (!err && flags == STAT_ONLY) {
        err = store_stat(store, dir_fd, place->name, inode);
    } else if (!err) {
        /* O_NONBLOCK, lest it have become a FIFO. */
        fd = openat(dir_fd, place->name, flags | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
        err = fd < 0 ? -errno : store_stat(store, fd, "", inode);
    }
    if (is_misdirection(err) || (!err && !node_is(node, inode)))
        err = -ESTALE;
    if (err)
        close_at_exit(&fd);
    return err ? err : MAX(fd, 0);
}

static int reach_by_name(struct node *node, int flags, struct inode *inode, struct place *found)
{
    struct place place;
    int result = -ESTALE;

    for (size_t i = 0; result == -ESTALE && node_nth_place(node, i, &place); i++) {
        result = reach_at(node, &place, flags, inode);
        if (result >= 0 && found)
            *found = place;
        else
            place_clear(&place);
    }
    return result;
}

static int reach_by_fd(struct node *node, int flags, struct inode *inode)
{
    AUTO_CLOSE int held = node_held_fd(node);
    int err = held < 0 ? held : inode ? store_stat(&node->tree->volume->store, held, "", inode) : 0;

    if (err || flags == STAT_ONLY)
        return err;
    if (flags != O_PATH)
        return fd_reopen(held, flags);

    int fd = held;
    held = -1;
    return fd;
}

static int reach(struct node *node, int flags, struct inode *inode, struct place *place)
{
    pthread_mutex_t *names = &node->tree->volume->names;
    int result = node->type == S_IFDIR ? reach_by_fd(node, flags, inode) : -ESTALE;
    struct inode unwanted;

    if (result != -ESTALE)
        return result;
    result = reach_by_name(node, flags, inode ? inode : &unwanted, place);
    if (result == -ESTALE) {
        pthread_mutex_lock(names);
        result = reach_by_name(node, flags, inode ? inode : &unwanted, place);
        if (result == -ESTALE)
            result = reach_by_fd(node, flags, inode);
        pthread_mutex_unlock(names);
    }
    if (result >= 0 && flags == O_PATH && node->type == S_IFDIR)
        node_cache_fd(node, result);
    return result;
}

int node_open(struct node *node, int flags, struct inode *inode, struct place *place)
{
    return reach(node, flags, inode, place);
}

int node_stat(struct node *node, struct inode *inode)
{
    return reach(node, STAT_ONLY, inode, NULL);
}
