/* Inside fs/volume: keeping the tree of nodes in step with the disk. */
#pragma once

#include "fs/volume/tree/node.h"

/* The way back down from a climb towards the root. Trees can be too deep for recursion. */
struct trail {
    struct trail *below;
    struct node *node;
    struct place place;
};

/* Starts with the root. tree_destroy() follows, even after an error. */
int tree_init(struct tree *tree, struct volume *volume);

/* Lets go of every node.kept. No other thread may be using the tree. */
void tree_drop_kept(struct tree *tree);

/* Frees every node, whatever its references. */
void tree_destroy(struct tree *tree);

/* Adds `*node` to the trail, and steps to its directory. False if it has no name. */
bool trail_climb(struct trail **trail, struct node **node);

/* Frees the top step. */
void trail_descend(struct trail **trail);

/* The records of the directories above a node, or of `node` too if it is one; innermost first. */
size_t node_ancestry(struct node *node, int64_t records[static ANCESTRY_MAX]);

/* Adds a loan to the node, and takes it off again. */
void node_lend(struct node *node, struct loan *loan);
void node_reclaim(struct node *node, struct loan *loan);

/* ---- Telling the tree of a change, with volume.names held ---- */

/* Returns a reference to a new inode. With a NULL name, it is as good as deleted. */
struct node *node_enter(struct node *dir, const char *name, const struct inode *inode);

/* The name now leads to `node`, or nowhere if that is NULL. */
void node_set_name(struct node *dir, const char *name, struct node *node);

/*
 * Keeps a node that has lost a name within reach. Takes over `pin`, an O_PATH descriptor or -1, and
 * a reference to `record` or NULL: an open() that was on its way still has sums to check by.
 */
void node_unlinked(struct node *node, int pin, bool deleted, struct file *record);

/* Undoes that, for a file that has a name again. */
void node_unpin(struct node *node);

/* Sets node.unsynced and takes a reference, unless it is set. The other clears the flag alone. */
bool node_claim_sync(struct node *node);
void node_release_sync(struct node *node);

/* A deleted node is not found by its inode, whose number may be in use again. */
bool node_is_deleted(struct node *node);
void node_set_deleted(struct node *node, bool deleted);

/* ---- Between node.c, descriptors.c and reach.c ---- */

/* Enters the result of a stat. -EAGAIN if the directory has changed since node_changes(). */
int node_found(struct node *dir, const char *text, const struct inode *inode, uint32_t changes,
               struct node **out);
uint32_t node_changes(struct node *dir);

/* One of the node's names, the latest first. False if it has too few. The caller clears it. */
bool node_nth_place(struct node *node, size_t index, struct place *place);

/* Whether nothing but its name tells a directory from another. */
bool node_known_by_name(const struct node *node);

/* With tree.mutex held. Takes node.fd away, and returns it. */
int node_take_fd(struct node *node);

/* A copy of a descriptor that the node has on loan, cached or pinned, or -ESTALE. */
int node_held_fd(struct node *node);

/* Keeps a copy of `fd` for the directory, in place of the oldest unless that is borrowed. */
void node_cache_fd(struct node *dir, int fd);

/* The directory's own descriptor, or -ESTALE if it has none. */
struct dir_fd node_borrow_fd(struct node *dir);

/* Whether a handle has lent it a descriptor. */
bool node_is_open(struct node *node);
