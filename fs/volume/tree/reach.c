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
    AUTO_DIR_FD struct dir_fd at = dir_fd_get(dir);
    int err = at.fd < 0 ? at.fd : store_stat(&volume->store, at.fd, name, inode);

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
        busy_mutex_lock(&volume->names);
        err = try_lookup(dir, name, node, inode);
        pthread_mutex_unlock(&volume->names);
    }
    return err;
}

int node_resolve(struct volume *volume, const char *path, struct node **out, struct inode *inode)
{
    AUTO_FREE char *copy = xstrdup(path);
    struct node *node = node_get(volume->tree.root);
    char *rest = *copy ? copy : NULL;
    int err = rest ? 0 : node_stat(node, inode);

    while (rest && !err) {
        AUTO_NODE struct node *dir = node;
        node = NULL;
        err = dir->type == S_IFDIR ? node_lookup(dir, strsep(&rest, "/"), &node, inode) : -ENOENT;
    }
    if (err)
        node_put_if_held(&node);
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

/* `dir_fd` may be an error. Returns a descriptor, or 0 for STAT_ONLY. */
static int reach_at(struct node *node, int dir_fd, const char *name, int flags, struct inode *inode)
{
    const struct store *store = &node->tree->volume->store;
    int fd = -1, err = MIN(dir_fd, 0);

    if (!err && flags == STAT_ONLY) {
        err = store_stat(store, dir_fd, name, inode);
    } else if (!err) {
        /* O_NONBLOCK, lest it have become a FIFO. */
        fd = openat(dir_fd, name, flags | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
        err = fd < 0 ? -errno : store_stat(store, fd, "", inode);
    }
    if (is_misdirection(err) || (!err && !node_is(node, inode)))
        err = -ESTALE;
    if (err)
        close_if_open(&fd);
    return err ? err : MAX(fd, 0);
}

bool trail_climb(struct trail **trail, struct node **node)
{
    struct place place;

    if (!node_nth_place(*node, 0, &place))
        return false;

    struct trail *step = xcalloc(1, sizeof(*step));
    *step = (struct trail){*trail, *node, place};
    *trail = step;
    *node = place.dir;
    return true;
}

void trail_descend(struct trail **trail)
{
    struct trail *step = *trail;

    *trail = step->below;
    place_clear(&step->place);
    free(step);
}

/* Walks down to `dir` from the nearest directory that has a descriptor. */
static int walk_to(struct node *dir)
{
    struct trail *trail = NULL;
    struct inode inode;
    int fd;

    while ((fd = node_held_fd(dir)) == -ESTALE && trail_climb(&trail, &dir))
        continue;
    for (; trail; trail_descend(&trail)) {
        AUTO_CLOSE int above = fd;
        if ((fd = reach_at(trail->node, above, trail->place.name, O_PATH, &inode)) >= 0)
            node_cache_fd(trail->node, fd);
    }
    return fd;
}

/* An O_PATH descriptor. Where a wrong directory would pass for the right one, there is no try. */
static int reach_directory(struct node *dir)
{
    pthread_mutex_t *names = &dir->tree->volume->names;
    int fd = node_known_by_name(dir) ? node_held_fd(dir) : walk_to(dir);

    if (fd == -ESTALE) {
        busy_mutex_lock(names);
        fd = walk_to(dir);
        pthread_mutex_unlock(names);
    }
    return fd;
}

struct dir_fd dir_fd_get(struct node *dir)
{
    struct dir_fd borrowed = dir->type == S_IFDIR ? node_borrow_fd(dir) : (struct dir_fd){-ENOTDIR};

    return borrowed.fd == -ESTALE ? (struct dir_fd){reach_directory(dir)} : borrowed;
}

static int reach_by_name(struct node *node, int flags, struct inode *inode, struct place *found)
{
    struct place place;
    struct inode unwanted;
    int result = -ESTALE;

    for (size_t i = 0; result == -ESTALE && node_nth_place(node, i, &place); i++) {
        struct dir_fd at = dir_fd_get(place.dir);
        result = reach_at(node, at.fd, place.name, flags, inode ? inode : &unwanted);
        dir_fd_put(&at);
        if (result >= 0 && found)
            *found = place;
        else
            place_clear(&place);
    }
    return result;
}

/* Takes over `fd`, which is the node's own, or an error. */
static int reach_by_fd(struct node *node, int fd, int flags, struct inode *inode)
{
    int err = fd < 0 ? fd : inode ? store_stat(&node->tree->volume->store, fd, "", inode) : 0;

    if (!err && flags == O_PATH)
        return fd;

    int result = err || flags == STAT_ONLY ? err : fd_reopen(fd, flags);
    close_if_open(&fd);
    return result;
}

static int reach(struct node *node, int flags, struct inode *inode, struct place *place)
{
    pthread_mutex_t *names = &node->tree->volume->names;
    bool attributes_only = flags == STAT_ONLY || flags == O_PATH;

    if (node->type == S_IFDIR)
        return reach_by_fd(node, reach_directory(node), flags, inode);

    /* An open file needs no name. On other stores, closing a copy of its descriptor would flush. */
    bool is_at_hand = attributes_only && !place && node_is_local(node) && node_is_open(node);
    int held = is_at_hand ? node_held_fd(node) : -1;
    if (held >= 0)
        return reach_by_fd(node, held, flags, inode);

    int result = reach_by_name(node, flags, inode, place);
    if (result == -ESTALE) {
        busy_mutex_lock(names);
        result = reach_by_name(node, flags, inode, place);
        if (result == -ESTALE)
            result = reach_by_fd(node, node_held_fd(node), flags, inode);
        pthread_mutex_unlock(names);
    }

    /* An open file's attributes stay within reach when its directory is shut to the daemon. */
    held = result == -EACCES && attributes_only ? node_held_fd(node) : -1;
    return held < 0 ? result : reach_by_fd(node, held, flags, inode);
}

int node_open(struct node *node, int flags, struct inode *inode, struct place *place)
{
    return reach(node, flags, inode, place);
}

int node_stat(struct node *node, struct inode *inode)
{
    return reach(node, STAT_ONLY, inode, NULL);
}
