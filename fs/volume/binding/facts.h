/* Inside fs/volume/binding: one name that is being bound, and what can be found out about it. */
#pragma once

#include "fs/volume/binding/decide.h"
#include "fs/volume/binding/inside.h"

struct binding {
    struct binder *binder;
    struct node *node;
    const struct inode *inode;
    struct entry
        entry; /* `parent` is 0 for a node with no name, and `id` for a name with no entry */
    struct file *own, *rival;
};

/* Where one of a record's names leads now. */
enum whereabouts {
    HERE = 1, /* to the inode being bound */
    ELSEWHERE = 2,
    GONE = 4,
};

/* Returns the whereabouts of a name, or an error. */
int binding_locate(const struct binding *b, const struct entry *name);

/* Steps `name` to the record's next name that is in one of the `wanted` whereabouts. */
int binding_next_name(const struct binding *b, struct file *file, unsigned wanted,
                      struct entry *name);

bool has_hint_of(const struct binder *binder, const struct record *record, const struct node *node);

/* With b->own filled in: finds any b->rival, and the facts. */
int binding_gather(struct binding *b, struct name_facts *facts);

/* Has b->rival learn the sums of b->own, which have been checked against the inode. */
int binding_hand_over_sums(const struct binding *b);
