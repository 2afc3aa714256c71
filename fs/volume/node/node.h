/*
 * Nodes: the inodes of the backing store that the kernel or a job has in hand.
 *
 * A node holds no descriptor, only the names under which it was found. It is opened through its
 * parent, never by a path or through a link, and checked to be the same inode; so nothing outside
 * the source can be reached. A node with no name left is reached through an open handle, or through
 * a *pin*: an O_PATH descriptor that was taken before the name went.
 *
 * The hard links of a file share its node. The exception is an *alias*: a second node for an inode,
 * made for a name that the layers above want to tell apart from the others.
 */
#pragma once

#include "fs/volume/store/store.h"

struct node;

enum alias {
    NO_ALIAS,
    ALIAS_UNSURE,   /* the name may yet turn out to be of the same file as the others */
    ALIAS_DISTINCT, /* it is known not to be */
};

/* What the kernel knows a node by. binding/number.h gives them out. */
struct number {
    uint64_t value; /* 0 for none */
    uint32_t generation;
};

#define ROOT_NUMBER 1

/* A name in a directory, with a reference to the directory. All zeros is no place. */
struct place {
    struct node *dir;
    char *name;
};

/* Puts the reference in a local variable, or NULL, when it leaves its scope. */
#define AUTO_NODE __attribute__((cleanup(node_put_if_held)))
void node_put_if_held(struct node **node);

/* Take one reference, and give back `count`. The node is freed with its last. */
struct node *node_get(struct node *node);
void node_put(struct node *node, uint64_t count);

/* Lets go of the directory, frees the name, and leaves no place. */
void place_clear(struct place *place);

/* These return a reference. A path is relative to `dir`, and may pass through no link. */
int node_lookup(struct node *dir, const char *name, struct node **node, struct inode *inode);
int node_resolve(struct node *dir, const char *path, struct node **out, struct inode *inode);

/*
 * Some directories *fold* names, and find one by another case or Unicode form. A node has the
 * spelling that is listed: the first says what that is, or NULL if `name` is, and the caller frees
 * it. The others know once a name that has another spelling has been looked up there.
 */
int node_spell(struct node *dir, const char *name, char **spelled);
bool node_folds(const struct node *dir);
bool node_folds_case(const struct node *dir);

/* Whether it is in such a directory. A name that is cached may then outlast its removal. */
bool node_has_other_spellings(struct node *node);

/* A reference to the directory of its latest name, or NULL. */
struct node *node_parent(struct node *node);

/* Whether a name belongs to the catalog or a repair, and so is neither shown nor creatable. */
bool node_hides(const struct node *dir, const char *name);

/*
 * Returns a new descriptor, or -ESTALE if the inode is out of reach. Fills `inode`, and `place`
 * with the name that led to it if one did and it is no directory; both may be NULL.
 */
int node_open(struct node *node, int flags, struct inode *inode, struct place *place);
int node_stat(struct node *node, struct inode *inode);

/* Fixed for its life, but the hint only while it is open. The type is the S_IFMT bits. */
mode_t node_type(const struct node *node);
dev_t node_device(const struct node *node);
struct hint node_hint(const struct node *node);
bool node_is_local(const struct node *node); /* these two are as in struct inode */
bool node_is_foreign(const struct node *node);
enum alias node_alias(const struct node *node);

/* Whether something was mounted at its name, when that was last looked up. */
bool node_is_mount_root(const struct node *node);

/* Whether the result of a stat is of this node. */
bool node_is(const struct node *node, const struct inode *inode);

/* By its latest name, relative to the volume. The caller frees it. */
char *node_path(struct node *node);

/* Whether a file that has handles may have been changed outside the mount since it was opened. */
bool node_changed_while_open(struct node *node, const struct inode *inode);

/* The size of an open file of which a pool shows only the part that it has moved so far, or 0. */
uint64_t node_whole_size(const struct node *node);
