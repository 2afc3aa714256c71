/*
 * Directories that *fold* names: that find "Notes.txt" when they are asked for "NOTES.TXT".
 *
 * A file must have one name, or it would have no record under the other. So a lookup there ends by
 * finding the spelling that the directory lists, and everything else uses that.
 *
 * Whether a directory folds is found out once, by asking it for a name that it has in another
 * spelling. A listing is slow, so the names that one showed are remembered for a moment.
 */
#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "fs/volume/node/inside.h"
#include "fs/volume/store/spelling.h"

#define LISTED_SETS 32768
#define LISTED_WAYS 4

/* A listed name is trusted for a second, or for this many times as long as the listing took. */
#define LISTING_SHARE 20

struct listed_name {
    uint64_t hash;
    int64_t seen;
};

bool node_folds(const struct node *dir)
{
    return dir->folding & (FOLDS_CASE | FOLDS_FORM);
}

bool node_folds_case(const struct node *dir)
{
    return dir->folding & FOLDS_CASE;
}

bool node_has_other_spellings(struct node *node)
{
    lock_take(&node->tree->lock);
    bool has = node->names && node_folds(node->names->dir);
    lock_drop(&node->tree->lock);
    return has;
}

/* ---- The names that were listed. With tree.lock held. ---- */

/* The place that has the name, or else the one that is best given up for it. */
static struct listed_name *find_listed(struct node *dir, const char *name, uint64_t *hash)
{
    struct tree *tree = dir->tree;

    if (!tree->listed)
        tree->listed = xcalloc(LISTED_SETS, LISTED_WAYS * sizeof(*tree->listed));
    *hash = hash_key((uintptr_t)dir ^ dir->inode << 32, name, strlen(name));

    struct listed_name *set = &tree->listed[*hash % LISTED_SETS * LISTED_WAYS], *oldest = set;
    for (size_t i = 0; i < LISTED_WAYS; i++) {
        if (set[i].hash == *hash)
            return &set[i];
        oldest = set[i].seen < oldest->seen ? &set[i] : oldest;
    }
    return oldest;
}

void folding_note(struct node *dir, const char *name, bool exists)
{
    uint64_t hash;
    struct listed_name *place = node_folds(dir) ? find_listed(dir, name, &hash) : NULL;

    if (place && (exists || place->hash == hash))
        *place = exists ? (struct listed_name){hash, monotonic_ns()} : (struct listed_name){0};
}

static bool was_listed(struct node *dir, const char *name)
{
    struct tree *tree = dir->tree;
    uint64_t hash;

    lock_take(&tree->lock);
    const struct listed_name *place = find_listed(dir, name, &hash);
    bool listed = place->hash == hash &&
                  monotonic_ns() - place->seen < MAX(NS_PER_S, LISTING_SHARE * tree->listing_ns);
    lock_drop(&tree->lock);
    return listed;
}

/* ---- Looking for a name in a listing ---- */

struct search {
    struct node *dir;
    int dir_fd;
    const char *name;
    const struct inode *inode; /* that the name leads to */
    char *key;
    char *best;
    int merit;
};

/* Names that are alike to us may be two to the store. Then the one with the same file is meant. */
static int merit_of(const struct search *s, const struct dirent *child)
{
    if (!strcmp(child->d_name, s->name))
        return INT_MAX;

    AUTO_FREE char *key = spelling_key(child->d_name);
    bool alike = !strcmp(key, s->key), same_number = child->d_ino == s->inode->st.st_ino;
    struct inode inode;

    if ((!alike && !same_number) ||
        store_stat(s->dir->tree->store, s->dir_fd, child->d_name, &inode))
        return 0;

    AUTO_FREE char *composed = spelling_composed(child->d_name);
    AUTO_FREE char *asked = spelling_composed(s->name);
    bool same_form =
        composed && asked && !strcmp(composed, child->d_name) == !strcmp(asked, s->name);
    return 8 * alike + 4 * same_number + 2 * same_form +
           stamp_equal(stamp_of(&inode), stamp_of(s->inode));
}

static void consider(struct search *s, const struct dirent *child, uint32_t changes)
{
    int merit = s->merit == INT_MAX ? 0 : merit_of(s, child);

    if (merit > s->merit) {
        free(s->best);
        s->best = xstrdup(child->d_name);
        s->merit = merit;
    }
    lock_take(&s->dir->tree->lock);
    if (s->dir->changes == changes)
        folding_note(s->dir, child->d_name, true);
    lock_drop(&s->dir->tree->lock);
}

/* `*spelled` stays NULL if the name is listed as it is, or the directory may not be listed. */
static int search_listing(struct node *dir, int dir_fd, const char *name, const struct inode *inode,
                          char **spelled)
{
    AUTO_FREE char *key = spelling_key(name);
    struct search s = {dir, dir_fd, name, inode, key};
    uint32_t changes = node_changes(dir);
    int64_t began = monotonic_ns();
    int fd = fd_reopen_quietly(dir_fd, O_DIRECTORY);
    DIR *stream = fd < 0 ? NULL : fdopendir(fd);

    if (!stream) {
        close_if_open(&fd);
        return fd == -EACCES ? 0 : fd < 0 ? fd : -ENOMEM;
    }
    for (const struct dirent *child; (errno = 0, child = readdir(stream));)
        consider(&s, child, changes);

    int err = errno ? -errno : s.best ? 0 : -ENOENT;
    closedir(stream);
    dir->tree->listing_ns = monotonic_ns() - began;
    if (!err && s.merit != INT_MAX)
        *spelled = s.best;
    else
        free(s.best);
    return err;
}

/* ---- Finding out whether a directory folds ---- */

/* `other` is a spelling of `name`. Sets `folds`, or `keeps` unless that is 0, or neither. */
static int probe(struct node *dir, int dir_fd, const char *name, const char *other, unsigned folds,
                 unsigned keeps)
{
    const struct store *store = dir->tree->store;
    AUTO_FREE char *of_name = NULL;
    AUTO_FREE char *of_other = NULL;
    struct inode inode;
    int err = store_stat(store, dir_fd, other, &inode);

    if (err == -ENAMETOOLONG || err == -EINVAL)
        return 0;
    if (!err)
        err = search_listing(dir, dir_fd, other, &inode, &of_other);

    /* Only now, since a name that had just gone would prove nothing. */
    bool other_exists = !err;
    if (!err || err == -ENOENT)
        err = store_stat(store, dir_fd, name, &inode);
    if (!err && other_exists && !of_other)
        err = search_listing(dir, dir_fd, name, &inode, &of_name);
    if (!err)
        dir->folding |= of_name || of_other ? folds : keeps;
    return err;
}

int folding_respell(struct node *dir, int dir_fd, const char *name, const struct inode *inode,
                    char **spelled)
{
    unsigned known = dir->folding;
    AUTO_FREE char *in_case = known & (FOLDS_CASE | KEEPS_CASE) ? NULL : spelling_other_case(name);
    AUTO_FREE char *in_form = known & (FOLDS_FORM | KEEPS_FORM) ? NULL : spelling_other_form(name);
    int err = 0;

    *spelled = NULL;
    if (in_case) /* a store that folds may not know of the case of every alphabet */
        err = probe(dir, dir_fd, name, in_case, FOLDS_CASE,
                    spelling_has_plain_letter(name) ? KEEPS_CASE : 0);
    if (in_form && !err)
        err = probe(dir, dir_fd, name, in_form, FOLDS_FORM, KEEPS_FORM);
    if (err || !node_folds(dir) || was_listed(dir, name))
        return err;
    return search_listing(dir, dir_fd, name, inode, spelled);
}
