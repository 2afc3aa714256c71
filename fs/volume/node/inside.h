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

/* What a directory has been found to do with other spellings. */
enum folding {
    FOLDS_CASE = 1,
    KEEPS_CASE = 2,
    KEEPS_RARER_CASE = 4, /* of other alphabets, which a store that folds may not know */
    FOLDS_FORM = 8,
    KEEPS_FORM = 16,
};

struct node {
    struct tree *tree;
    dev_t device;
    _Atomic uint64_t inode; /* see node_recognise() */
    int64_t birth;
    _Atomic uint32_t likeness; /* of a file that is not local, when it was last seen */
    uint16_t type;
    bool local, foreign;
    uint8_t alias;           /* enum alias */
    _Atomic uint8_t folding; /* enum folding */
    atomic_bool mount_root;  /* as of its last lookup */

    /* Guarded by tree.lock. */
    bool unsynced, deleted;
    uint16_t fd_users;   /* of a directory's `fd`, which stays open meanwhile */
    uint16_t releasing;  /* calls of tree.release that are under way */
    int fd;              /* O_PATH: a directory's cached one, or a pin; or -1 */
    uint32_t changes;    /* counts removals and renames in a directory */
    uint32_t generation; /* of `number` */
    uint64_t refs;
    uint64_t number;
    struct hash_link link, by_number;
    struct name *names;
    struct open_fd *open_fds;
    void *kept;

    union {
        struct { /* of a directory; the tag holds while `era` is the tree's */
            int64_t tag;
            uint64_t era;
        };
        struct { /* of a file */
            _Atomic uint64_t seen, whole_size;
        };
    };
};

struct tree {
    const struct home *home;
    const struct store *store;
    void (*release)(void *kept);
    struct node *root;
    struct shared_lock modes;
    struct shared_lock moves; /* shared by those who move; whoever holds moves off has it alone */

    struct lock lock;
    struct hash_table nodes, names, numbers;
    struct listed_name *listed; /* NULL until a directory is found to fold */
    _Atomic int64_t listing_ns; /* how long the last listing of one took */
    uint64_t era;
    struct node *cached[DIRECTORY_FDS]; /* directories that hold an fd, oldest at `hand` */
    size_t hand;
};

/* Counts changes to a directory, so that a stat can be known to be outdated. */
uint32_t node_changes(struct node *dir);

/* Enters the result of a stat. -ECHANGED if the directory has changed since node_changes(). */
int node_found(struct node *dir, const char *text, const struct inode *inode, uint32_t changes,
               struct node **out);

/*
 * Whether a stat at one of the node's own names is of the node. A file can get another number:
 * some stores make one up whenever it comes into their cache, and a pool's changes with its disk.
 * If it is not open, and is the same in all else, the node takes the new number.
 */
bool node_recognise(struct node *node, const struct inode *inode);
void node_note_likeness(struct node *node, const struct inode *inode);

/* ---- identity.c, with tree.lock held ---- */

/* Makes a new node that of the inode. */
void node_identify(struct node *node, const struct inode *inode);

/* The node that the inode's links share, or NULL. `named`, if any, has the name. */
struct node *tree_find(struct tree *tree, const struct inode *inode);
struct node *tree_match(struct tree *tree, struct node *named, const struct inode *inode);

/*
 * A file that was removed or moved outside the mount leaves a node with the number of the next to
 * be made. That node gives the number up, if the inode `is_new` or is not like it.
 */
void tree_reclaim_number(struct tree *tree, const struct inode *inode, bool is_new);

/* ---- folding.c and descriptors.c ---- */

/* After a stat of `name` gave `inode`: as node_spell(). */
int folding_respell(struct node *dir, int dir_fd, const char *name, const struct inode *inode,
                    char **spelled);

/* With tree.lock held. A name has been made or removed, in just this spelling. */
void folding_note(struct node *dir, const char *name, bool exists);

/* Frees tree.listed. */
void folding_end(struct tree *tree);

/* With tree.lock held. Takes node.fd away, and returns it. */
int node_take_fd(struct node *node);

/* A copy of a descriptor that the node has open, cached or pinned, or -ESTALE. */
int node_held_fd(struct node *node);

/* Keeps a copy of `fd` for the directory, in place of the oldest unless that is in use. */
void node_cache_fd(struct node *dir, int fd);

/* The directory's cached descriptor, or -ESTALE if it has none. */
struct dir_fd node_cached_fd(struct node *dir);
