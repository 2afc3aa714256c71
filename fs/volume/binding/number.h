/*
 * Numbers for nodes, by which an NFS client comes back to a file days later.
 *
 * A number must lead to the file that it was given for, or to none. A record's id would nearly do,
 * but after a crash or a restore ids are given out again. So each owner of the volume draws a
 * random *salt* for the ids that it gives out, and a record's number is made of both. That takes no
 * row.
 *
 * A node that has no record when it needs its number gets a *spare* one, from a random start. If it
 * gets a record while it has that, the catalog keeps the two together.
 */
#pragma once

#include "fs/volume/binding/bind.h"

/* The same for as long as the node lasts, and no other's meanwhile. The root's is 1, of 0. */
struct number bind_number(struct binder *binder, struct node *node, const struct inode *inode);

/* The record is about to be given to what is at its name, which may be another file. */
int bind_renumber(struct binder *binder, struct node *node, struct file *file);

/* Returns a reference to the node with this number, or -ESTALE. The generation is not checked. */
int bind_find_number(struct binder *binder, uint64_t value, struct node **node,
                     struct inode *inode);
