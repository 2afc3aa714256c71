/*
 * Changes to the tree and to attributes. Each does what the system call of the same name does, and
 * keeps the catalog in step, across a crash too.
 */
#pragma once

#include "fs/volume/content/handle.h"

struct namespace;

struct namespace *namespace_open(struct home *home, struct tree *tree, struct journal *journal,
                                 struct files *files, struct binder *binder,
                                 struct content *content);
void namespace_close(struct namespace *namespace);

struct making {
    mode_t mode; /* with the type */
    mode_t umask;
    dev_t device;
    const char *target; /* of a symbolic link */
    const struct caller *caller;
    struct handle **handle; /* if set, the new regular file is opened for writing */
    bool no_atime;          /* and with O_NOATIME */
};

/* Returns a reference, or fails if the name exists. A NULL name makes a file as O_TMPFILE does. */
int names_make(struct namespace *namespace, struct node *dir, const char *name,
               const struct making *making, struct node **node, struct inode *inode);
int names_link(struct namespace *namespace, struct node *node, struct node *dir, const char *name,
               struct inode *inode);
int names_remove(struct namespace *namespace, struct node *dir, const char *name, bool is_dir);
int names_rename(struct namespace *namespace, struct node *from_dir, const char *from_name,
                 struct node *to_dir, const char *to_name, unsigned flags);

/* Lets `change` alter anything but the content, through an O_PATH descriptor. */
typedef int attribute_changer(int fd, void *context);
int attributes_change(struct namespace *namespace, struct node *node, attribute_changer *change,
                      void *context, bool sets_mtime, struct inode *after);
