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

#define LISTED_SETS 16384
#define LISTED_WAYS 4

/* A listed name is trusted for a second, or for this many times as long as the listing took. */
#define LISTING_SHARE 20

struct listed_name {
    uint64_t hash; /* which all its spellings have */
    int64_t seen;
    char *name;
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

/* ---- The names that were listed ---- */

static uint64_t hash_name(const struct node *dir, const char *name)
{
    AUTO_FREE char *key = spelling_key(name);

    return hash_key((uintptr_t)dir ^ dir->inode << 32, key, strlen(key));
}

/* With tree.lock held. The LISTED_WAYS places where such a name can be. */
static struct listed_name *set_of(struct tree *tree, uint64_t hash)
{
    if (!tree->listed)
        tree->listed = xcalloc(LISTED_SETS, LISTED_WAYS * sizeof(*tree->listed));
    return &tree->listed[hash % LISTED_SETS * LISTED_WAYS];
}

void folding_note(struct node *dir, const char *name, bool exists)
{
    if (!node_folds(dir))
        return;

    uint64_t hash = hash_name(dir, name);
    struct listed_name *set = set_of(dir->tree, hash), *place = exists ? set : NULL;
    for (size_t i = 0; i < LISTED_WAYS; i++) {
        if (set[i].hash == hash && set[i].name && !strcmp(set[i].name, name)) {
            place = &set[i];
            break;
        }
        if (place && set[i].seen < place->seen)
            place = &set[i];
    }
    if (!place)
        return;
    free(place->name);
    *place = exists ? (struct listed_name){hash, monotonic_ns(), xstrdup(name)}
                    : (struct listed_name){0};
}

void folding_end(struct tree *tree)
{
    for (size_t i = 0; tree->listed && i < LISTED_SETS * LISTED_WAYS; i++)
        free(tree->listed[i].name);
    free(tree->listed);
}

/* The name itself if it was listed, or else the only one like it; or NULL. The caller frees it. */
static char *recall_listed(struct node *dir, const char *name)
{
    struct tree *tree = dir->tree;
    int64_t since = monotonic_ns() - MAX(NS_PER_S, LISTING_SHARE * tree->listing_ns);
    uint64_t hash = hash_name(dir, name);
    const char *alike = NULL;
    size_t count = 0;
    bool exact = false;

    lock_take(&tree->lock);
    const struct listed_name *set = set_of(tree, hash);
    for (size_t i = 0; i < LISTED_WAYS; i++) {
        if (set[i].hash != hash || !set[i].name || set[i].seen < since)
            continue;
        alike = set[i].name;
        exact |= !strcmp(alike, name);
        count++;
    }

    char *recalled = exact ? xstrdup(name) : count == 1 ? xstrdup(alike) : NULL;
    lock_drop(&tree->lock);
    return recalled;
}

static bool has_same_stamp(struct node *dir, int dir_fd, const char *name,
                           const struct inode *inode)
{
    struct inode other;

    return !store_stat(dir->tree->store, dir_fd, name, &other) &&
           stamp_equal(stamp_of(&other), stamp_of(inode));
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

    if (!alike && !same_number)
        return 0;
    return 8 * alike + 4 * same_number +
           2 * (spelling_is_composed(child->d_name) == spelling_is_composed(s->name)) +
           has_same_stamp(s->dir, s->dir_fd, child->d_name, s->inode);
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

/* `other` is a spelling of `name`. Sets `folds` or `keeps`, if it shows which holds. */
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
        dir->folding |= of_name || of_other ? folds : store->is_uneven ? 0 : keeps;
    return err;
}

static int find_out(struct node *dir, int dir_fd, const char *name)
{
    unsigned known = dir->folding;
    unsigned keeps_case = spelling_has_plain_letter(name) ? KEEPS_CASE : KEEPS_RARER_CASE;
    AUTO_FREE char *in_case = known & (FOLDS_CASE | keeps_case) ? NULL : spelling_other_case(name);
    AUTO_FREE char *in_form = known & (FOLDS_FORM | KEEPS_FORM) ? NULL : spelling_other_form(name);
    int err = in_case ? probe(dir, dir_fd, name, in_case, FOLDS_CASE, keeps_case) : 0;

    return err || !in_form ? err : probe(dir, dir_fd, name, in_form, FOLDS_FORM, KEEPS_FORM);
}

int folding_respell(struct node *dir, int dir_fd, const char *name, const struct inode *inode,
                    char **spelled)
{
    int err = find_out(dir, dir_fd, name);

    *spelled = NULL;
    if (err || !node_folds(dir))
        return err;

    AUTO_FREE char *listed = recall_listed(dir, name);
    if (listed && !strcmp(listed, name))
        return 0;
    if (!listed || !has_same_stamp(dir, dir_fd, listed, inode))
        return search_listing(dir, dir_fd, name, inode, spelled);
    *spelled = xstrdup(listed);
    return 0;
}
