#include "fs/volume/record/entries.h"

#include <stdio.h>

#include "fs/volume/internal.h"
#include "fs/volume/record/finding.h"

struct entry entry_make(int64_t parent, const char *name, bool is_dir, int64_t id)
{
    struct entry entry = {.parent = parent, .is_dir = is_dir, .id = id};

    snprintf(entry.name, sizeof(entry.name), "%s", name);
    return entry;
}

int entry_put(struct volume *volume, const struct entry *entry)
{
    int64_t provisional = volume->provisional_from;

    if (entry->parent >= provisional && entry->id < MAX(provisional, volume->grafted_below))
        volume->grafted_below = volume->next_record;
    return catalog_put_entry(volume->catalog, entry->parent, entry->name, entry->is_dir, entry->id);
}

int orphan_delete(struct volume *volume, int64_t id)
{
    int64_t names;
    int err = catalog_count_names(volume->catalog, id, &names);

    if (!err && names && !(err = catalog_forget_orphan(volume->catalog, id)))
        err = -EEXIST;
    if (!err)
        err = catalog_close_finding(volume->catalog, id, "", "deleted");
    if (!err)
        err = catalog_delete_record(volume->catalog, id);
    checkpoint_request(volume);
    return err;
}

/* Says whether that was the record's last name. */
static int remove_name(struct catalog *catalog, const struct entry *entry, bool *last)
{
    int64_t names = 1;

    catalog_lock(catalog);
    int err = catalog_delete_entry(catalog, entry->parent, entry->name, entry->is_dir);
    if (!err && entry->id)
        err = catalog_count_names(catalog, entry->id, &names);
    *last = names == 0;
    if (!err && *last)
        err = catalog_add_orphan(catalog, entry->id);
    catalog_unlock(catalog);
    return err;
}

static int drop_one(struct volume *volume, const struct entry *entry, const char *reason)
{
    struct file *file = NULL;
    AUTO_FREE char *path = NULL;
    int err = entry->id && !entry->is_dir ? file_get(volume, entry->id, &file) : 0;
    bool last;

    if (err && err != -ECATALOG)
        return err;
    if (err || (file && file_has_finding(file)))
        catalog_entry_path(volume->catalog, entry, &path);
    volume->era += entry->is_dir;

    err = remove_name(volume->catalog, entry, &last);
    if (!err && last && file) {
        file->orphan = true; /* it goes when the last handle does */
        file_lock(file);
        err = finding_close(file, path, reason);
        file_unlock(file);
    } else if (!err && last) {
        err = catalog_close_finding(volume->catalog, entry->id, path ? path : "", reason);
        if (!err)
            err = orphan_delete(volume, entry->id);
    }
    file_put(file);
    checkpoint_request(volume);
    return err;
}

struct dropping {
    struct volume *volume;
    const char *reason;
};

static int drop_visited(void *context, const struct entry *entry, const char *path)
{
    const struct dropping *dropping = context;

    (void)path;
    return drop_one(dropping->volume, entry, dropping->reason);
}

int entry_drop(struct volume *volume, const struct entry *entry, const char *reason)
{
    int err = 0;

    if (entry->is_dir && entry->id)
        err = catalog_walk_below(volume->catalog, entry->id, "", drop_visited,
                                 &(struct dropping){volume, reason});
    return err ? err : drop_one(volume, entry, reason);
}

int entry_drop_at(struct volume *volume, int64_t parent, const char *name, bool is_dir,
                  const char *reason)
{
    int64_t id;
    int err = catalog_get_entry(volume->catalog, parent, name, is_dir, &id);

    if (err && err != -ECATALOG)
        return err == -ENOENT ? 0 : err;

    struct entry entry = entry_make(parent, name, is_dir, id);
    return entry_drop(volume, &entry, reason);
}

/* Drops what the catalog has at `place` that would be in the way of a thing like `arriving`. */
static int make_way(struct volume *volume, const struct entry *place, bool arriving_is_dir,
                    bool occupant_leaves)
{
    int err = 0;

    for (int is_dir = 0; is_dir <= arriving_is_dir && !err; is_dir++)
        if (!occupant_leaves || is_dir != place->is_dir)
            err = entry_drop_at(volume, place->parent, place->name, is_dir, "replaced");
    return err;
}

/* Removes the entry at `from`, if there is one, and makes `moved` say where it goes. */
static int lift(struct catalog *catalog, const struct entry *from, const struct entry *to,
                struct entry *moved)
{
    *moved = entry_make(to->parent, to->name, from->is_dir, 0);

    int err = catalog_get_entry(catalog, from->parent, from->name, from->is_dir, &moved->id);
    if (!err)
        err = catalog_delete_entry(catalog, from->parent, from->name, from->is_dir);
    return err == -ENOENT ? 0 : err;
}

int entry_rename(struct volume *volume, const struct entry *from, const struct entry *to,
                 bool exchange, int64_t serial)
{
    struct catalog *catalog = volume->catalog;
    struct entry moved[2] = {0};
    int err = make_way(volume, to, from->is_dir, exchange);

    if (!err && exchange)
        err = make_way(volume, from, to->is_dir, true);
    volume->era += from->is_dir || to->is_dir;

    catalog_lock(catalog);
    if (!err)
        err = lift(catalog, from, to, &moved[0]);
    if (!err && exchange)
        err = lift(catalog, to, from, &moved[1]);
    for (size_t i = 0; i < 2 && !err; i++)
        if (moved[i].id)
            err = entry_put(volume, &moved[i]);
    if (!err && serial)
        err = catalog_delete_intent(catalog, serial);
    if (err)
        catalog_abandon(catalog, err); /* half of this must never commit */
    catalog_unlock(catalog);
    return err;
}

int entry_unshare(struct volume *volume, const struct entry *entry, struct file **out)
{
    struct file *shared = NULL;
    int64_t names;
    int err = catalog_count_names(volume->catalog, entry->id, &names);

    if (!err)
        err = file_get(volume, entry->id, names > 1 ? &shared : out);
    if (err || !shared)
        return err;

    err = file_copy(shared, out);
    file_put(shared);
    if (err)
        return err;

    struct entry own = entry_make(entry->parent, entry->name, false, (*out)->id);
    if ((err = entry_put(volume, &own)))
        file_put(*out);
    intent_barrier(volume);
    return err;
}

int entry_recheck(struct volume *volume, const struct entry *entry)
{
    int64_t id;
    int err = catalog_get_entry(volume->catalog, entry->parent, entry->name, entry->is_dir, &id);

    return !err && id != entry->id ? -ENOENT : err;
}

int entry_stat(struct volume *volume, const struct entry *entry, struct inode *inode)
{
    AUTO_FREE char *path = NULL;
    int err = catalog_entry_path(volume->catalog, entry, &path);

    if (err)
        return err == -ENOENT ? -ECATALOG : err;
    err = store_stat_path(&volume->store, path, inode);
    if (!err && (inode->st.st_mode & S_IFMT) != (entry->is_dir ? S_IFDIR : S_IFREG))
        err = -ENOENT;
    return err;
}
