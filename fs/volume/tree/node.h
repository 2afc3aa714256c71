/*
 * Nodes: the inodes of the backing store that the kernel or a job has in hand.
 *
 * A node holds no descriptor, only the names under which it was found. It is opened through its
 * parent, never by a path or through a link, and checked to be the same inode; so nothing outside
 * the source can be reached. A node with no name left is reached through an open handle or a pin.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "common/hash.h"
#include "fs/volume/store/store.h"

#define DIRECTORY_FDS 128
#define ANCESTRY_MAX 64

struct file;
struct name;
struct volume;

/* A descriptor that a handle has open, lent to its node. */
struct loan {
    struct loan *next;
    int fd;
};

struct node {
    struct tree *tree;
    dev_t device;
    struct hint hint;
    uint16_t type; /* S_IFMT bits */
    bool foreign;
    atomic_bool set_gid; /* as the kernel was last told */

    /* Guarded by tree.mutex. */
    bool unsynced; /* a checkpoint holds a reference, to sync it */
    bool deleted;
    uint16_t borrowers; /* of a directory's `fd`, which stays open meanwhile */
    int fd; /* O_PATH: a directory's cached one, or the pin of a node with no name; or -1 */
    uint32_t changes; /* counts removals and renames in a directory */
    uint64_t refs;
    struct hash_link link;
    struct name *names;
    struct loan *loans;

    union {
        struct { /* a directory: its record, valid while `era` is the volume's */
            _Atomic int64_t record;
            uint64_t era;
        };
        struct {
            struct file *file;     /* while it is open; guarded by volume.names */
            struct file *kept;     /* with a pin, once deleted; changed under both locks */
            _Atomic uint64_t seen; /* digest of the stamp that the kernel's cache matches, or 0 */

            /* The kernel's handles, as the mount counts them under direct_writes. */
            _Atomic uint32_t opens, direct_writers;
        };
    };
};

struct tree {
    struct volume *volume;
    pthread_mutex_t mutex; /* taken last, and never held across I/O */
    struct hash_table nodes, names;
    struct node *root;
    struct node *cached[DIRECTORY_FDS]; /* directories that hold an fd, oldest at `hand` */
    size_t hand;
};

/* A name in a directory, with a reference to the directory. All zeros is no place. */
struct place {
    struct node *dir;
    char *name;
};

/* A directory's O_PATH descriptor, or a negative errno. The user keeps the node alive. */
struct dir_fd {
    int fd;
    struct node *lender; /* NULL if `fd` is the user's own */
};

/* Puts the reference in a local variable, or NULL, when it leaves its scope. */
#define AUTO_NODE __attribute__((cleanup(node_put_if_held)))
void node_put_if_held(struct node **node);

/* Take one reference, and give back `count`. The node is freed with its last. */
struct node *node_get(struct node *node);
void node_put(struct node *node, uint64_t count);

/* Lets go of the directory, frees the name, and leaves no place. */
void place_clear(struct place *place);

/* These return a reference. A path is relative to the volume, and may pass through no link. */
int node_lookup(struct node *dir, const char *name, struct node **node, struct inode *inode);
int node_resolve(struct volume *volume, const char *path, struct node **out, struct inode *inode);

/*
 * Returns a new descriptor, or -ESTALE if the inode is out of reach. Fills `inode`, and `place`
 * with the name that led to it if one did and it is no directory; both may be NULL.
 */
int node_open(struct node *node, int flags, struct inode *inode, struct place *place);
int node_stat(struct node *node, struct inode *inode);

/* Whether the result of a stat is of this node. */
bool node_is(const struct node *node, const struct inode *inode);

/* Whether it lies on the root's own file system, and that is store.local. */
bool node_is_local(const struct node *node);

/* As node_open() with O_PATH, but with no system call if the directory has a descriptor cached. */
#define AUTO_DIR_FD __attribute__((cleanup(dir_fd_put)))
struct dir_fd dir_fd_get(struct node *dir);
void dir_fd_put(struct dir_fd *dir_fd);

/* Whether the tree has the node under that name. It does not look at the disk. */
bool node_is_at(struct node *node, const struct place *place);

/* By its latest name, relative to the volume. The caller frees it. */
char *node_path(struct node *node);

/* Whether a file that has handles may have been changed outside the mount since it was opened. */
bool node_changed_while_open(struct node *node, const struct inode *inode);
