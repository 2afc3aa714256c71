/*
 * From a name to a node, and from a node to its inode.
 *
 * These take no lock across I/O, so a rename can get between the table and the disk. When that
 * may have happened they try once more, and hold other moves off meanwhile.
 */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "fs/volume/node/inside.h"

/* In place of open()'s flags: no descriptor is wanted. */
#define STAT_ONLY (-1)

/* Whether an error could come from some other thing standing at the name. */
static bool is_misdirection(int err)
{
    return err == -ENOENT || err == -ELOOP || err == -ENOTDIR || err == -EISDIR || err == -ENXIO;
}

/* `dir_fd` may be an error. Returns a descriptor, or 0 for STAT_ONLY. */
static int reach_at(struct node *node, int dir_fd, const char *name, int flags, struct inode *inode)
{
    const struct store *store = node->tree->store;
    int fd = -1, err = MIN(dir_fd, 0);

    if (!err && flags == STAT_ONLY) {
        err = store_stat(store, dir_fd, name, inode);
    } else if (!err) {
        /* O_NONBLOCK, lest it have become a FIFO. */
        fd = openat(dir_fd, name, flags | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
        err = fd < 0 ? -errno : store_stat(store, fd, "", inode);
    }
    if (is_misdirection(err) || (!err && !node_recognise(node, inode)))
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
        fd = reach_at(trail->node, above, trail->place.name, O_PATH, &inode);
        if (fd >= 0)
            node_cache_fd(trail->node, fd);
    }
    return fd;
}

/* An O_PATH descriptor. Here and below, `steady` says that the caller holds moves off already. */
static int reach_directory(struct node *dir, bool steady)
{
    /* A directory that is known only by its name could be mistaken for another during a move. */
    int fd = steady || dir->local ? walk_to(dir) : node_held_fd(dir);

    if (fd == -ESTALE && !steady) {
        shared_lock_write(&dir->tree->moves);
        fd = walk_to(dir);
        shared_lock_drop(&dir->tree->moves);
    }
    return fd;
}

static struct dir_fd get_dir_fd(struct node *dir, bool steady)
{
    struct dir_fd cached = dir->type == S_IFDIR ? node_cached_fd(dir) : (struct dir_fd){-ENOTDIR};

    return cached.fd == -ESTALE ? (struct dir_fd){reach_directory(dir, steady)} : cached;
}

struct dir_fd dir_fd_get(struct node *dir)
{
    return get_dir_fd(dir, false);
}

static int reach_by_name(struct node *node, int flags, struct inode *inode, struct place *found,
                         bool steady)
{
    struct place place;
    struct inode unwanted;
    int result = -ESTALE;

    for (size_t i = 0; result == -ESTALE && node_nth_place(node, i, &place); i++) {
        struct dir_fd at = get_dir_fd(place.dir, steady);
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
    int err = fd < 0 ? fd : inode ? store_stat(node->tree->store, fd, "", inode) : 0;

    if (!err && flags == O_PATH)
        return fd;

    int result = err || flags == STAT_ONLY ? err : fd_reopen(fd, flags);
    close_if_open(&fd);
    return result == -ENOENT ? -ESTALE : result; /* FUSE may know a file only by its name */
}

static int reach(struct node *node, int flags, struct inode *inode, struct place *place)
{
    bool attributes_only = flags == STAT_ONLY || flags == O_PATH;

    if (node->type == S_IFDIR)
        return reach_by_fd(node, reach_directory(node, false), flags, inode);

    /* An open file needs no name. On other stores, closing a copy of its descriptor would flush. */
    bool is_at_hand = attributes_only && !place && node->local && node_any_fd(node);
    int held = is_at_hand ? node_held_fd(node) : -1;
    if (held >= 0)
        return reach_by_fd(node, held, flags, inode);

    int result = reach_by_name(node, flags, inode, place, false);
    if (result == -ESTALE) {
        shared_lock_write(&node->tree->moves);
        result = reach_by_name(node, flags, inode, place, true);
        if (result == -ESTALE)
            result = reach_by_fd(node, node_held_fd(node), flags, inode);
        shared_lock_drop(&node->tree->moves);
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

/* As a stat, in the spelling that is listed. */
static int stat_listed(struct node *dir, int dir_fd, const char *name, struct inode *inode,
                       char **spelled)
{
    int err = dir_fd < 0 ? dir_fd : store_stat(dir->tree->store, dir_fd, name, inode);

    if (!err)
        err = folding_respell(dir, dir_fd, name, inode, spelled);
    return err || !*spelled ? err : store_stat(dir->tree->store, dir_fd, *spelled, inode);
}

int node_spell(struct node *dir, const char *name, char **spelled)
{
    AUTO_DIR_FD struct dir_fd at = dir_fd_get(dir);
    struct inode inode;

    *spelled = NULL;
    return stat_listed(dir, at.fd, name, &inode, spelled);
}

static int try_lookup(struct node *dir, const char *name, struct node **node, struct inode *inode,
                      bool steady)
{
    uint32_t changes = node_changes(dir);
    AUTO_DIR_FD struct dir_fd at = get_dir_fd(dir, steady);
    AUTO_FREE char *spelled = NULL;
    int err = stat_listed(dir, at.fd, name, inode, &spelled);

    if (!err && (home_is(dir->tree->home, inode) || (spelled && node_hides(dir, spelled))))
        err = -ENOENT; /* through a bind mount, or under another spelling */
    return err ? err : node_found(dir, spelled ? spelled : name, inode, changes, node);
}

int node_lookup(struct node *dir, const char *name, struct node **node, struct inode *inode)
{
    if (!*name || !strcmp(name, ".") || !strcmp(name, "..") || node_hides(dir, name))
        return -ENOENT;

    int err = try_lookup(dir, name, node, inode, false);
    if (err == -ECHANGED) {
        shared_lock_write(&dir->tree->moves);
        err = try_lookup(dir, name, node, inode, true);
        shared_lock_drop(&dir->tree->moves);
    }
    return err;
}

int node_resolve(struct node *dir, const char *path, struct node **out, struct inode *inode)
{
    AUTO_FREE char *copy = xstrdup(path);
    struct node *node = node_get(dir);
    char *rest = *copy ? copy : NULL;
    int err = rest ? 0 : node_stat(node, inode);

    while (rest && !err) {
        AUTO_NODE struct node *above = node;
        node = NULL;
        err =
            above->type == S_IFDIR ? node_lookup(above, strsep(&rest, "/"), &node, inode) : -ENOENT;
    }
    if (err)
        node_put_if_held(&node);
    else
        *out = node;
    return err;
}
