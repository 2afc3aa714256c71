/*
 * Under outside=adopt, a file that has gone loses its entry at once, and its record only after a
 * while. Its disk may just be absent, and when that is back, rot on it must still be found.
 *
 * The record is kept by directory and name, as an entry is, and the directory's stays with it.
 */
#include "fs/volume/binding/absence.h"
#include "fs/volume/binding/inside.h"

#define KEEP_SECONDS (30 * 24 * 3600)

/* The record goes too, unless it has found a name by its inode. */
static int discard(struct binder *binder, const struct entry *name)
{
    struct file *file = NULL;
    int err = name->id ? file_get(binder->files, name->id, &file) : 0;

    catalog_lock(binder->catalog);
    if (!err || err == -ECATALOG)
        err = catalog_delete_vanished(binder->catalog, name);
    if (!err && name->id)
        err = file ? file_orphan(file) : catalog_add_orphan(binder->catalog, name->id);
    catalog_unlock(binder->catalog);
    file_put(file);
    journal_request(binder->journal);
    return err;
}

int vanished_supersede(struct binder *binder, const struct entry *name)
{
    struct vanished vanished;
    int err = catalog_get_vanished(binder->catalog, name, &vanished);

    if (!err)
        err = discard(binder, &vanished.entry);
    return err == -ENOENT || err == -ECATALOG ? 0 : err;
}

int vanished_add(struct binder *binder, const struct entry *entry)
{
    int err = vanished_supersede(binder, entry);

    catalog_lock(binder->catalog);
    if (!err)
        err = catalog_put_vanished(binder->catalog,
                                   &(struct vanished){*entry, realtime_ns() / NS_PER_S});
    if (!err)
        err = entry_remove(binder, entry);
    catalog_unlock(binder->catalog);
    intent_barrier(binder->journal);
    journal_request(binder->journal);
    return err;
}

static int get_name(struct catalog *catalog, struct entry *name)
{
    struct vanished vanished;
    int err = catalog_get_vanished(catalog, name, &vanished);

    name->id = err ? 0 : vanished.entry.id;
    return err;
}

static int next_name(struct catalog *catalog, int64_t parent, struct entry *name)
{
    struct vanished vanished = {entry_make(parent, name->name, false, 0)};
    int err = catalog_next_vanished(catalog, &vanished);

    *name = vanished.entry;
    return !err && name->parent != parent ? -ENOENT : err;
}

int vanished_any_in(struct binder *binder, int64_t dir)
{
    return next_name(binder->catalog, dir, &(struct entry){0});
}

/* A file with another size or mtime is another file, or an edit that would be adopted. */
static int get_if_back(struct binder *binder, int64_t id, const struct inode *inode,
                       struct file **file)
{
    int64_t names = 1;
    int err = id ? entry_count(binder, id, &names) : 0;

    if (!err)
        err = names ? -ENOENT : file_get(binder->files, id, file);
    if (err)
        return err == -ECATALOG ? -ENOENT : err;

    struct stamp recorded = file_view(*file).record.stamp, now = stamp_of(inode);
    return now.size == recorded.size && now.mtime == recorded.mtime ? 0 : -ENOENT;
}

int vanished_recall(struct binder *binder, const struct place *place, const struct inode *inode,
                    struct entry *entry)
{
    static const struct name_table table = {get_name, next_name};
    struct entry old = *entry;
    struct file *file = NULL;
    int err =
        catalog_may_have_vanished(binder->catalog) ? get_name(binder->catalog, &old) : -ENOENT;

    if (err == -ENOENT && catalog_may_have_vanished(binder->catalog))
        err = find_other_spelling(binder, place, &table, &old);
    if (!err)
        err = get_if_back(binder, old.id, inode, &file);
    if (!err)
        file_meet(file, inode);
    if (!err) /* or one of a file's hard links would pass for a stranger's, and so for an edit */
        err = file_set_hint(file, hint_of(inode));
    file_put(file);
    if (err)
        return err;

    entry->id = old.id;
    catalog_lock(binder->catalog);
    err = entry_add(binder, entry);
    if (!err)
        err = catalog_delete_vanished(binder->catalog, &old);
    catalog_unlock(binder->catalog);
    intent_barrier(binder->journal);
    journal_request(binder->journal);
    return err;
}

int absence_expire(struct binder *binder)
{
    int64_t oldest = realtime_ns() / NS_PER_S - KEEP_SECONDS;
    struct vanished vanished = {0};
    int err = 0;

    while (!err) {
        binder_lock(binder);
        err = catalog_next_vanished(binder->catalog, &vanished);
        if (!err && (vanished.since < oldest || vanished.entry.damaged))
            err = discard(binder, &vanished.entry);
        binder_unlock(binder);
    }
    return err == -ENOENT ? 0 : err;
}
