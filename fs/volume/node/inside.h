/* Inside fs/volume/node: the fields of the tree and its nodes. */
#pragma once

#include <stdatomic.h>

#include "common/hash.h"
#include "common/lock.h"
#include "fs/volume/node/tree.h"

#define DIRECTORY_FDS 128

/* A name holds a reference to its directory, and none to its node. */
struct name {
    struct hash_link link;
    struct node *dir, *node;
    struct name *next, **slot; /* among the names of the node, and what points to this one */
    char text[];
};

struct node {
    struct tree *tree;
    dev_t device;
    struct hint hint;
    uint16_t type;
    bool local, foreign;
    uint8_t alias; /* enum alias */

    /* Guarded by tree.lock. */
    bool unsynced, deleted;
    uint16_t fd_users;  /* of a directory's `fd`, which stays open meanwhile */
    uint16_t releasing; /* calls of tree.release that are under way */
    int fd;             /* O_PATH: a directory's cached one, or a pin; or -1 */
    uint32_t changes;   /* counts removals and renames in a directory */
    uint64_t refs;
    struct hash_link link;
    struct name *names;
    struct open_fd *open_fds;
    void *kept;

    union {
        struct { /* of a directory; the tag holds while `era` is the tree's */
            int64_t tag;
            uint64_t era;
        };
        _Atomic uint64_t seen; /* of a file */
    };
};

struct tree {
    const struct home *home;
    const struct store *store;
    void (*release)(void *kept);
    struct node *root;
    struct shared_lock modes;
    struct lock moves;

    struct lock lock;
    struct hash_table nodes, names;
    uint64_t era;
    struct node *cached[DIRECTORY_FDS]; /* directories that hold an fd, oldest at `hand` */
    size_t hand;
};

/* Counts changes to a directory, so that a stat can be known to be outdated. */
uint32_t node_changes(struct node *dir);

/* Enters the result of a stat. -ECHANGED if the directory has changed since node_changes(). */
int node_found(struct node *dir, const char *text, const struct inode *inode, uint32_t changes,
               struct node **out);

/* With tree.lock held. Takes node.fd away, and returns it. */
int node_take_fd(struct node *node);

/* A copy of a descriptor that the node has open, cached or pinned, or -ESTALE. */
int node_held_fd(struct node *node);

/* Keeps a copy of `fd` for the directory, in place of the oldest unless that is in use. */
void node_cache_fd(struct node *dir, int fd);

/* The directory's cached descriptor, or -ESTALE if it has none. */
struct dir_fd node_cached_fd(struct node *dir);
