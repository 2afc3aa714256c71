/* Inside fs/volume/binding: the binder's fields. */
#pragma once

#include <stdatomic.h>

#include "common/hash.h"
#include "common/lock.h"
#include "fs/volume/binding/entries.h"

#define LINK_COUNTS 256

/* Of a record with many names, so that binding each of them does not go through all the others. */
struct link_count {
    int64_t id, names;
    uint64_t surveyed; /* the inode's stamp_digest() when no name was found to lead elsewhere */
};

struct binder {
    struct home *home;
    struct catalog *catalog;
    struct rulebook *rules;
    struct tree *tree;
    struct journal *journal;
    struct files *files;

    struct lock matching;
    int64_t matched_up_to; /* guarded by `matching` */
    atomic_bool links_unmatched;

    struct lock lock; /* guards the rest */
    struct claim *claims;
    unsigned claim_waiters;
    pthread_cond_t unclaimed;
    struct hash_table ties_by_node, ties_by_record;
    int64_t grafted_below; /* provisional directories below this id may hold durable records */
    uint64_t next_spare;   /* see number.h */
    struct link_count link_counts[LINK_COUNTS];
};

/* ---- With the binder locked. First, entries.c ---- */

/* NULL unless entry_count() has found it to have many names. */
struct link_count *link_count_of(struct binder *binder, int64_t id);

/* Makes an entry lead to another record. */
int entry_repoint(struct binder *binder, const struct entry *entry, int64_t id);

/* Gives the entry a record of its own, if it shares one. Returns a reference in either case. */
int entry_unshare(struct binder *binder, const struct entry *entry, struct file **out);

/* Puts `to` in the place of `from`, which is of the same record or else has no `id`. */
int entry_move(struct binder *binder, const struct entry *from, const struct entry *to);

/* Whether a file at that entry could have been renamed to `node`: none leaves its subvolume. */
bool entry_is_near(struct binder *binder, const struct entry *entry, const struct node *node);

/* ---- For a name with no entry. These make `entry`, and fill in its `id`; or give -ENOENT ---- */

/* respell.c: from an entry with another spelling of the name. */
int entry_respell(struct binder *binder, const struct place *place, struct entry *entry);

/* vanished.c: from a record that was set aside, if the file is still as that has it. */
int vanished_recall(struct binder *binder, const struct place *place, const struct inode *inode,
                    struct entry *entry);

/* ---- The rest of those two ---- */

/* Where names are kept. The first fills in an `id`, and the second is as catalog_next_child(). */
struct name_table {
    int (*get)(struct catalog *catalog, struct entry *name);
    int (*next)(struct catalog *catalog, int64_t parent, struct entry *name);
};

/* Changes `name`, which is that of `place`, to a spelling that only the table has. */
int find_other_spelling(struct binder *binder, const struct place *place,
                        const struct name_table *table, struct entry *name);

/* Sets a record aside, in place of its only entry; and gives up any that had this name. */
int vanished_add(struct binder *binder, const struct entry *entry);
int vanished_supersede(struct binder *binder, const struct entry *name);

/* -ENOENT unless a record is set aside in this directory. */
int vanished_any_in(struct binder *binder, int64_t dir);

/* ---- bind_directory.c and number.c ---- */

/* As bind_directory(), but -ENOENT instead of making a record. */
int bind_recorded_directory(struct binder *binder, struct node *dir, int64_t *id);

/* The node has this record. If it has a spare number, that becomes the record's. */
void number_keep(struct binder *binder, struct node *node, int64_t id);

/* ---- ties.c: which nodes are in use, and by which record ---- */

/* Each call of the first is undone by one of the second. The caller holds both references. */
void tie_add(struct binder *binder, struct node *node, struct file *file);
void tie_remove(struct binder *binder, struct node *node);

/* These come with no reference. NULL unless the node is in use with a record, or without one. */
struct file *tied_file(struct binder *binder, const struct node *node);
struct file *tied_without_record(struct binder *binder, const struct node *node);

/* Whether the record is in use for some inode other than that of `node`. */
bool is_tied_elsewhere(struct binder *binder, struct file *file, const struct node *node,
                       const struct inode *inode);

/* ---- ruling.c ---- */

/* Whether the rules ignore all the names that a node is known by, and it has some. */
bool ruling_ignores(struct binder *binder, struct node *node);

/*
 * Gives entries to the ignored names of a node that has a record. No scrub will, and without one a
 * name would lose the record when the file gets another inode, as on a pool's other disk.
 */
void ruling_enter_links(struct binder *binder, struct node *node, const struct inode *inode);

/* As bind_action(), for the record of an entry. */
enum action ruling_of_entry(struct binder *binder, struct file *file, const struct entry *entry);

/* As bind_apply_rules(), for one file. */
void ruling_apply(struct binder *binder, struct node *node, struct file *file);

/* ---- bind_file.c ---- */

/* What a name has come to. The caller puts both files, either of which may be NULL. */
struct bound {
    struct file *of_inode; /* by which the inode is written */
    struct file *apart;    /* the name's own, if that is another */
    enum alias alias;
};

enum bind_reach {
    BIND_LOOK,     /* as the next, but only to see whether the name is apart */
    BIND_OWN,      /* only if the name has a record */
    BIND_EXISTING, /* or its inode has */
    BIND_CREATE,
};

/* `node` is no alias. -ENOENT if it has no record within that reach. */
int bind_name(struct binder *binder, struct node *node, const struct place *place,
              const struct inode *inode, enum bind_reach reach, struct bound *bound);

/* Makes a record for a file that has none. -EIGNORED if the rules say not to. */
int bind_new(struct binder *binder, struct node *node, const struct place *place,
             const struct inode *inode, struct file **out);
