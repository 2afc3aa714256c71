/* Work on a volume that no program asks for by a system call: recovery, and rebuilding files. */
#pragma once

#include "fs/volume/content/mend.h"

/* The layers that it works with. It has no state of its own. */
struct upkeep {
    struct home *home;
    struct journal *journal;
    struct files *files;
    struct binder *binder;
    struct sources *sources;
    struct content *content;
};

/* Resolves what a crash left, before anything else uses the volume. */
int upkeep_recover(const struct upkeep *upkeep);

/*
 * A file that is missing, or whose name leads to another's inode, gets a *draft*: a new file, built
 * out of sight from its mending, that then takes the name in one step.
 */
struct draft;

/* For the record `id`. With `replaces`, a file stands at the name. Nothing is written yet. */
int draft_open(const struct upkeep *upkeep, int64_t id, bool replaces, struct draft **out);
void draft_close(struct draft *draft);

/* 0, or why the volume cannot take it. */
int draft_check(struct draft *draft);

/* It stays the draft's. Before putting anything, call the second with the file's directory. */
struct mending *draft_mending(struct draft *draft);
int draft_begin(struct draft *draft, struct node *dir);

/* Once every segment has been put. -ESTALE if the name was given up or taken through the mount. */
int draft_install(struct draft *draft, const struct place *place);

/*
 * For a record that has only a manifest's sum, in place of the mending and draft_install(). What is
 * not put is zeros. The second gives -EDAMAGE, and changes nothing, unless the `size` bytes on the
 * disk have that sum. `wrong` is the file that is to be replaced, as it was last seen, or NULL.
 */
int draft_put_unchecked(struct draft *draft, uint64_t offset, size_t length, const void *data);
int draft_install_whole(struct draft *draft, const struct place *place, uint64_t size,
                        const struct inode *wrong, const struct cancel *cancel);

/*
 * Instead of draft_begin() and all after it: makes the name a hard link of `node`, which the caller
 * has checked, and joins it to that record. -EDAMAGE if that has a finding, or other sums.
 */
int draft_link(struct draft *draft, const struct place *place, struct node *node,
               const struct inode *wrong);

/* Of repairs that crashed. Best effort. */
void drafts_remove_leftovers(const struct upkeep *upkeep);
