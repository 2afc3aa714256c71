/*
 * Binding: finding the record of a name, after whatever was done to the tree outside the mount.
 * decide.h has the rules. After a bind, names share a record only while they share an inode, and
 * an inode is written under one record only.
 *
 * A name that is set apart gets an alias for its node, so the kernel sees a file of its own there.
 */
#pragma once

#include "fs/volume/record/file.h"
#include "fs/volume/rules/rulebook.h"

struct binder;

struct binder *binder_open(struct home *home, struct rulebook *rules, struct tree *tree,
                           struct journal *journal, struct files *files);
void binder_close(struct binder *binder);

/* As node_lookup() and node_resolve(), but they give a name that is apart its alias. */
int bind_lookup(struct binder *binder, struct node *dir, const char *name, struct node **node,
                struct inode *inode);
int bind_resolve(struct binder *binder, const char *path, struct node **node, struct inode *inode);

struct use {
    const struct place *place; /* where the node was found; it may be all zeros */
    bool by_that_name;         /* bind the name even if the node is in use already */
    bool create;               /* otherwise -ENOENT for a file that has no record */
};

/*
 * Returns a reference to the record of a regular file, and ties the two together until
 * bind_release(). `inode` may be NULL if there is no place. -ESTALE for an alias whose name is
 * apart no more. What is created for a file that the rules ignore is a file_without_record().
 */
int bind_use(struct binder *binder, struct node *node, const struct inode *inode, struct use use,
             struct file **out);
void bind_release(struct binder *binder, struct node *node, struct file *file);

/*
 * For the writer of such a file, once it is ignored no more: gives it a record, as `use` says.
 * -EBUSY if its name has another, since the file was put there outside the mount.
 */
int bind_give_record(struct binder *binder, struct node *node, const struct inode *inode,
                     struct use use);

/* What the rules make of a record, of which `path` is one name. The strictest name decides. */
enum action bind_action(struct binder *binder, struct file *file, const char *path);

/* Some node that is tied to its record, or NULL. No other thread may be using the binder. */
struct node *bind_any_in_use(struct binder *binder);

/*
 * Binds an alias's name again: -ESTALE if it is apart no more. Otherwise `*rival`, unless that is
 * NULL, gets a reference to the inode's own record, or NULL if it has none.
 */
int bind_alias(struct binder *binder, struct node *alias, struct file **rival);

/* The record of a directory, and whether it has moved since the last call. */
int bind_visit_directory(struct binder *binder, struct node *dir, int64_t *id, bool *moved);

/* Gets and sets RECORD_BARE of a directory's record. */
bool bind_is_bare(struct binder *binder, int64_t id);
int bind_set_bare(struct binder *binder, int64_t id, bool bare);

/* The volume is a copy, if its generation says so. Until this, no bind waits for its links. */
void bind_expect_copied_links(struct binder *binder);

/* After -EUNMATCHED, with no lock held. It takes a while, and holds nobody else up. */
int bind_match_links(struct binder *binder);

/* ---- With the binder locked, which keeps all names in the catalog as they are ---- */

/* Some directories and files, or NULLs. claims.c explains. */
struct claim {
    const struct node *nodes[4];
    struct claim *next;
};

/* The first waits until nothing is claimed. The second is for work on the `wanted` alone. */
void binder_lock(struct binder *binder);
void binder_lock_for(struct binder *binder, const struct claim *wanted);
void binder_unlock(struct binder *binder);

/* Whether some change to the tree is under way, out of sight of the lock. */
bool binder_has_claims(const struct binder *binder);

/* The first unlocks the binder, unless it returns false. The second locks it again. */
bool binder_claim(struct binder *binder, struct claim *claim);
void binder_end_claim(struct binder *binder, struct claim *claim);

int bind_lookup_locked(struct binder *binder, const struct place *asked, struct node **node,
                       struct inode *inode);

/* Makes the directory's record, and those above it, if need be. */
int bind_directory(struct binder *binder, struct node *dir, int64_t *id);

/* As bind_use(), with no tie, and -EUNMATCHED instead of a wait. */
int bind_file(struct binder *binder, struct node *node, const struct place *place,
              const struct inode *inode, bool create, struct file **out);

/* As bind_use(), for a file that has just been made. Its name, if it has one, has no entry. */
int bind_made(struct binder *binder, struct node *node, const struct place *place,
              const struct inode *inode, struct file **out);

/*
 * Tells a file that is in use what the rules make of it, now that it has other names. For a
 * directory it tells those below, and for NULL all.
 */
void bind_apply_rules(struct binder *binder, struct node *node);

/* Of open files that a rule lets be read though they differ from their records. Ends in NULL. */
char **bind_lenient_paths(struct binder *binder);

/* Whether the rules ignore any of the names that a node is known by. */
bool bind_has_ignored_name(struct binder *binder, struct node *node);

/* Whether a rename may have brought a file, or any in a directory, out from an ignored name. */
bool bind_uncovers(struct binder *binder, const struct place *from, const struct place *to,
                   bool is_dir);
