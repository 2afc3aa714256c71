/*
 * Under outside=adopt, a file that has gone loses its entry at once, and its record only after a
 * while. Its disk may just be absent, and when that is back, rot on it must still be found.
 */
#include "common/path.h"
#include "fs/volume/binding/absence.h"
#include "fs/volume/binding/inside.h"

#define KEEP_SECONDS (30 * 24 * 3600)

/* The record goes too, unless it has found a name by its inode. */
static int discard(struct binder *binder, const struct vanished *vanished)
{
    struct file *file = NULL;
    int err = vanished->id ? file_get(binder->files, vanished->id, &file) : 0;

    catalog_lock(binder->catalog);
    if (!err || err == -ECATALOG)
        err = catalog_delete_vanished(binder->catalog, vanished->path);
    if (!err && vanished->id)
        err = file ? file_orphan(file) : catalog_add_orphan(binder->catalog, vanished->id);
    catalog_unlock(binder->catalog);
    file_put(file);
    journal_request(binder->journal);
    return err;
}

static int discard_at(struct binder *binder, const char *path)
{
    struct vanished vanished;
    int err = catalog_get_vanished(binder->catalog, path, &vanished);

    if (!err)
        err = discard(binder, &vanished);
    free(vanished.path);
    return err == -ENOENT ? 0 : err;
}

int vanished_add(struct binder *binder, const struct entry *entry, struct file *file, char *path)
{
    int err = discard_at(binder, path);

    if (!err)
        err = file_lost_name(file, END_ADOPTED, path);
    if (err)
        return err;

    catalog_lock(binder->catalog);
    err = catalog_put_vanished(binder->catalog,
                               &(struct vanished){path, entry->id, realtime_ns() / NS_PER_S});
    if (!err)
        err = entry_remove(binder, entry);
    catalog_unlock(binder->catalog);
    intent_barrier(binder->journal);
    journal_request(binder->journal);
    return err;
}

/* NULL if there is no need to look. */
static char *path_to_look_for(struct binder *binder, const struct place *place)
{
    AUTO_FREE char *dir = catalog_may_have_vanished(binder->catalog) ? node_path(place->dir) : NULL;

    return dir ? path_join(dir, place->name) : NULL;
}

int vanished_supersede(struct binder *binder, const struct place *place)
{
    AUTO_FREE char *path = path_to_look_for(binder, place);
    int err = path ? discard_at(binder, path) : 0;

    return err == -ECATALOG ? 0 : err;
}

/* A file with another size or mtime is another file, or an edit that would be adopted. */
static bool is_back(struct binder *binder, int64_t id, const struct inode *inode)
{
    struct file *file = NULL;
    int64_t names;
    bool back =
        id && !entry_count(binder, id, &names) && !names && !file_get(binder->files, id, &file);

    if (back) {
        struct stamp recorded = file_view(file).record.stamp, now = stamp_of(inode);
        back = now.size == recorded.size && now.mtime == recorded.mtime;
    }
    file_put(file);
    return back;
}

int vanished_recall(struct binder *binder, const struct place *place, const struct inode *inode,
                    struct entry *entry)
{
    AUTO_FREE char *path = path_to_look_for(binder, place);
    struct vanished vanished = {0};
    int err = path ? catalog_get_vanished(binder->catalog, path, &vanished) : -ENOENT;

    free(vanished.path);
    if (err || !is_back(binder, vanished.id, inode))
        return err ? err : -ENOENT;

    entry->id = vanished.id;
    catalog_lock(binder->catalog);
    err = entry_add(binder, entry);
    if (!err)
        err = catalog_delete_vanished(binder->catalog, path);
    catalog_unlock(binder->catalog);
    intent_barrier(binder->journal);
    journal_request(binder->journal);
    return err;
}

int absence_expire(struct binder *binder)
{
    int64_t oldest = realtime_ns() / NS_PER_S - KEEP_SECONDS;
    struct vanished vanished = {0};
    int err = catalog_may_have_vanished(binder->catalog) ? 0 : -ENOENT;

    while (!err) {
        binder_lock(binder);
        err = catalog_next_vanished(binder->catalog, &vanished);
        if (!err && vanished.since < oldest)
            err = discard(binder, &vanished);
        binder_unlock(binder);
    }
    free(vanished.path);
    return err == -ENOENT ? 0 : err;
}
