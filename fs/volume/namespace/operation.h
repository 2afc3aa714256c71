/*
 * Inside fs/volume/namespace: the steps of a change to the tree.
 *
 * Every change to the tree has one or two *ends*: names that it removes, replaces or
 * makes. It finds what the catalog has at each, covers with an intent those where a durable record
 * is at stake, changes the disk, and then the catalog. The binder is locked throughout, except that
 * most changes trade the lock for a claim while they are on the disk.
 */
#pragma once

#include "fs/volume/namespace/names.h"

struct namespace
{
    struct home *home;
    const struct store *store;
    struct catalog *catalog;
    struct tree *tree;
    struct journal *journal;
    struct files *files;
    struct binder *binder;
    struct content *content;
    _Atomic unsigned close_waiters;
};

struct end {
    struct node *dir;
    const char *name; /* once it is resolved, in the spelling that the disk has */
    const char *asked;
    char *spelled;
    struct dir_fd at;
    int64_t parent;
    struct node *node; /* what is there on the disk, if anything */
    struct inode inode;
    bool has_entry;    /* for a file */
    int64_t id;        /* that it leads to, or 0 if it is damaged */
    struct file *file; /* that record, unless it is damaged */
    int64_t names;     /* of that record, if the inode has several; else 0 */
    int pin;
};

struct operation {
    int (*plan)(struct operation *op);
    int (*apply)(struct operation *op);
    struct namespace *namespace;
    struct end from, to;
    uint64_t ticket;
    struct claim claim;
    bool claimed;
    struct node *to_record; /* a file that had only ignored names until now */

    const struct making *making;
    struct node *node; /* to link, or that was made */
    struct inode *inode;
    bool is_dir;
    unsigned flags;
};

enum presence {
    MUST_EXIST,
    MAY_EXIST,
    MUST_NOT_EXIST
};

/* Whether the disk has a directory there. Call it after end_resolve(). */
static inline bool end_is_dir(const struct end *end)
{
    return end->node && node_type(end->node) == S_IFDIR;
}

/* For `plan`: fills in an end from the disk and the catalog. */
int end_resolve(struct operation *op, struct end *end, enum presence presence);

/* Undoes that. */
void end_release(struct end *end);

/* For `plan`: writes the intents. `arriving`, if set, has the record that is to get this name. */
int end_cover(struct operation *op, const struct end *end, const struct end *arriving);

/* For `apply`: bracket its work on the disk, which other changes may then overlap. */
void operation_step_out(struct operation *op);
void operation_step_in(struct operation *op);

/* Plans, perhaps more than once, waits for the intents, and applies. */
int operation_run(struct namespace *namespace, struct operation *op, enum demand demand);
