/*
 * In a copy of a volume, a record's hint is outdated until one of its names is bound. A hard link
 * that has no entry cannot find its record by that, and would start another from unchecked bytes.
 * So before such a link is used, every outdated record is bound. That lasts, so later mounts find
 * nothing left to do.
 */
#include "fs/volume/binding/inside.h"

/* How many records one query goes through, with the catalog locked. */
#define STRIDE 1024

void bind_expect_copied_links(struct binder *binder)
{
    binder->links_unmatched = home_settings(binder->home)->generation;
}

static int match_name(struct binder *binder, const struct entry *name)
{
    AUTO_NODE struct node *dir = NULL;
    AUTO_NODE struct node *node = NULL;
    AUTO_FREE char *path = NULL;
    struct file *file = NULL;
    struct inode inode;
    int err = catalog_record_path(binder->catalog, name->parent, &path);

    /* A name that is out of reach is for a scrub to report, and no reason to refuse another. */
    if (err || node_resolve(tree_root(binder->tree), path, &dir, &inode) ||
        bind_lookup(binder, dir, name->name, &node, &inode) || node_type(node) != S_IFREG)
        return err;

    struct place place = {dir, (char *)name->name};
    binder_lock(binder);
    if (node_is_at(node, &place))
        err = bind_file(binder, node, &place, &inode, false, &file);
    binder_unlock(binder);
    file_put(file);
    return err;
}

/* These mean that the record has changed meanwhile, or is for a scrub to report. */
static int tolerate(int err)
{
    return err == -ENOENT || err == -ESTALE || err == -EUNMATCHED || err == -ECATALOG ? 0 : err;
}

static int match_record(struct binder *binder, int64_t id)
{
    struct entry name = {0};

    for (;;) {
        int err = catalog_next_name(binder->catalog, id, &name);
        if (err)
            return tolerate(err);
        err = tolerate(match_name(binder, &name));
        if (err)
            return err;
    }
}

static int match_next(struct binder *binder)
{
    uint32_t generation = home_settings(binder->home)->generation;
    int64_t last = binder->matched_up_to + STRIDE, id;
    int err = catalog_next_outdated(binder->catalog, generation, binder->matched_up_to, last, &id);

    if (err)
        id = last;
    err = err ? tolerate(err) : match_record(binder, id);
    if (!err)
        binder->matched_up_to = id;
    return err;
}

int bind_match_links(struct binder *binder)
{
    int err = 0;

    lock_take(&binder->matching);
    while (!err && binder->links_unmatched) {
        err = cancel_check(&home_options(binder->home)->stopping);
        if (!err)
            err = match_next(binder);
        binder->links_unmatched = binder->matched_up_to < journal_next_id(binder->journal);
    }
    lock_drop(&binder->matching);
    return err;
}
