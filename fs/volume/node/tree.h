/* The tree of nodes, for the layers that keep it in step with the disk or hang things on it. */
#pragma once

#include "fs/volume/home/home.h"
#include "fs/volume/node/node.h"

#define ANCESTRY_MAX 64

struct tree;

/* See node_keep(). tree_close() follows, even after an error, and frees every node. */
int tree_open(const struct home *home, void (*release_kept)(void *kept), struct tree **out);
void tree_close(struct tree *tree);

/* Comes with no reference. */
struct node *tree_root(const struct tree *tree);

/* ---- Names. None of these looks at the disk. ---- */

/* Whether the tree has the node under that name. */
bool node_is_at(struct node *node, const struct place *place);

/* Whether any of the node's names is in `dir`, at any depth. */
bool node_is_below(struct node *node, const struct node *dir);

/* One of the node's names, the latest first. False if it has too few. The caller clears it. */
bool node_nth_place(struct node *node, size_t index, struct place *place);

/* The way back down from a climb towards the root. Trees can be too deep for recursion. */
struct trail {
    struct trail *below;
    struct node *node;
    struct place place;
};

/* Adds `*node` to the trail, and steps to its directory. False if it has no name. */
bool trail_climb(struct trail **trail, struct node **node);

/* Frees the top step. */
void trail_descend(struct trail **trail);

/* ---- Changing names: in each directory, for one thread at a time ---- */

/* Bracket a change to a directory and the calls below, so that nobody gets between the two. */
void tree_begin_move(struct tree *tree);
void tree_end_move(struct tree *tree);

/* The name now leads to `node`, or nowhere if that is NULL. */
void node_set_name(struct node *dir, const char *name, struct node *node);

/* The node has lost a name, or gained its only one. Takes over `pin`, which may be -1. */
void node_unlinked(struct node *node, int pin, bool deleted);
void node_relinked(struct node *node);

/* A deleted node is not found by its inode, whose number may be in use again. */
bool node_is_deleted(struct node *node);
void node_set_deleted(struct node *node, bool deleted);

/* Returns a reference to a new inode, or NULL. With a NULL name, it is as good as deleted. */
struct node *node_enter(struct node *dir, const char *name, const struct inode *inode);

/* A reference to a new alias for the inode of `node`, or to the node that its links share. */
struct node *node_twin(struct node *node, const struct inode *inode, enum alias alias);

/* ---- What other layers hang on a node ---- */

/*
 * A directory's tag is a number that stands for its path, or 0. It lapses when that directory or
 * one above it gets another name, and at tree_drop_tags(). The root's never does.
 */
int64_t node_tag(struct node *dir);
void node_set_tag(struct node *dir, int64_t tag);
void tree_drop_tags(struct tree *tree);

/* The last tags of the directories above a node, and of `node` if it is one; innermost first. */
size_t node_ancestry(struct node *node, int64_t tags[static ANCESTRY_MAX]);

/* A node takes one number, for good. False if another node has it. */
bool node_take_number(struct node *node, struct number number);
struct number node_number(struct node *node);

/* The node with that number, or NULL. Only the first returns a reference. */
struct node *tree_get_numbered(struct tree *tree, uint64_t value);
struct node *tree_numbered(struct tree *tree, uint64_t value);

/*
 * A file can keep one thing, which is released once nobody is left who could open the file.
 * node_is_gone() is true of a deleted node only after that release has returned.
 */
void node_keep(struct node *node, void *kept);
void *node_kept(struct node *node);
bool node_is_gone(struct node *node);

/* Releases all such things. No other thread may be using the tree. */
void tree_release_kept(struct tree *tree);

/*
 * A file's stamp_digest() when the kernel's cache last matched it, or 0. The first returns what it
 * was before. The second follows a change of our own, if the cache matched before that.
 */
uint64_t node_set_seen(struct node *node, uint64_t digest);
void node_follow_seen(struct node *node, const struct inode *before, const struct inode *after);

/* See node_whole_size(). It lapses when the file is closed. */
void node_set_whole_size(struct node *node, uint64_t size);

/* Marks the node as waiting for a sync, and takes a reference; false if it is marked already. */
bool node_claim_sync(struct node *node);

/* Takes the mark off. The reference stays the caller's. */
void node_release_sync(struct node *node);

/* ---- Descriptors ---- */

/* While a handle has one of these on its node, the file is within reach with no name. */
struct open_fd {
    struct open_fd *next;
    int fd;
};

void node_add_fd(struct node *node, struct open_fd *open_fd);
void node_remove_fd(struct node *node, struct open_fd *open_fd);

/* One of those, or NULL if the node is not open. */
struct open_fd *node_any_fd(struct node *node);

/* A directory's O_PATH descriptor, or a negative errno. The user keeps the node alive. */
struct dir_fd {
    int fd;
    struct node *cached_in; /* NULL if `fd` is the user's own */
};

/* As node_open() with O_PATH, but with no system call if the directory has a descriptor cached. */
#define AUTO_DIR_FD __attribute__((cleanup(dir_fd_put)))
struct dir_fd dir_fd_get(struct node *dir);
void dir_fd_put(struct dir_fd *dir_fd);

/*
 * As fd_reopen(), even if the mode keeps the file's owner, this process, from it: that takes a
 * chmod, and another to undo it. Whatever else may change a mode does so between the other two.
 */
int node_reopen_despite_mode(struct node *node, int fd, int flags);
void node_begin_mode_change(struct node *node);
void node_end_mode_change(struct node *node);
