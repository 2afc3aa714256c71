#include <stdio.h>

#include "fs/volume/binding/inside.h"

/* From here on a record's count of names is remembered. */
#define MANY_NAMES 32

struct entry entry_make(int64_t parent, const char *name, bool is_dir, int64_t id)
{
    struct entry entry = {.parent = parent, .is_dir = is_dir, .id = id};

    snprintf(entry.name, sizeof(entry.name), "%s", name);
    return entry;
}

struct link_count *link_count_of(struct binder *binder, int64_t id)
{
    struct link_count *count = &binder->link_counts[id % LINK_COUNTS];

    assert(lock_is_held(LOCK_NAMES));
    return id && count->id == id ? count : NULL;
}

static void adjust_count(struct binder *binder, int64_t id, int step)
{
    struct link_count *count = link_count_of(binder, id);

    if (count)
        count->names += step;
    if (count && count->names < MANY_NAMES / 2) /* whether there is any, only the catalog says */
        count->id = 0;
}

int entry_count(struct binder *binder, int64_t id, int64_t *count)
{
    const struct link_count *known = link_count_of(binder, id);

    if (known) {
        *count = known->names;
        return 0;
    }

    int err = catalog_count_names(binder->catalog, id, count);
    if (!err && *count >= MANY_NAMES)
        binder->link_counts[id % LINK_COUNTS] = (struct link_count){id, *count};
    return err;
}

bool entry_may_hold_durable(struct binder *binder, int64_t dir)
{
    return dir < MAX(journal_provisional_from(binder->journal), binder->grafted_below);
}

int entry_add(struct binder *binder, const struct entry *entry)
{
    if (entry->parent >= journal_provisional_from(binder->journal) &&
        entry_may_hold_durable(binder, entry->id))
        binder->grafted_below = journal_next_id(binder->journal);

    int err =
        catalog_put_entry(binder->catalog, entry->parent, entry->name, entry->is_dir, entry->id);
    if (!err)
        adjust_count(binder, entry->id, 1);
    return err;
}

int entry_remove(struct binder *binder, const struct entry *entry)
{
    int err = catalog_delete_entry(binder->catalog, entry);

    if (!err)
        adjust_count(binder, entry->id, -1);
    return err;
}

int entry_repoint(struct binder *binder, const struct entry *entry, int64_t id)
{
    struct entry repointed = *entry;

    repointed.id = id;

    catalog_lock(binder->catalog);
    int err = entry_remove(binder, entry);
    if (!err) {
        err = entry_add(binder, &repointed);
        if (err)
            catalog_abandon(binder->catalog, err);
    }
    catalog_unlock(binder->catalog);
    return err;
}

int entry_move(struct binder *binder, const struct entry *from, const struct entry *to)
{
    catalog_lock(binder->catalog);
    int err = entry_add(binder, to);
    if (!err && from->id) {
        err = entry_remove(binder, from);
        if (err)
            catalog_abandon(binder->catalog, err);
    }
    catalog_unlock(binder->catalog);
    intent_barrier(binder->journal);
    return err;
}

/* Says whether that was the record's last name. `file` is NULL if the record is not in use. */
static int remove_name(struct binder *binder, const struct entry *entry, struct file *file,
                       bool *last)
{
    catalog_lock(binder->catalog);
    int err = entry->id ? catalog_find_other_name(binder->catalog, entry) : 0;
    *last = err == -ENOENT;
    if (!err || *last)
        err = entry_remove(binder, entry);
    if (!err && *last)
        err = file ? file_orphan(file) : catalog_add_orphan(binder->catalog, entry->id);
    catalog_unlock(binder->catalog);
    return err;
}

static int drop_one(struct binder *binder, const struct entry *entry, enum transition end)
{
    struct catalog *catalog = binder->catalog;
    struct file *file = NULL;
    AUTO_FREE char *path = NULL;
    int err = entry->id && !entry->is_dir ? file_get(binder->files, entry->id, &file) : 0;
    bool last, deleted;

    if (err && err != -ECATALOG)
        return err;
    if (err || end == END_ACCEPTED || (file && file_view(file).condition.finding))
        catalog_entry_path(catalog, entry, &path);
    if (entry->is_dir)
        tree_drop_tags(binder->tree);

    err = remove_name(binder, entry, file, &last);
    if (!err && last && file) {
        err = file_lost_name(file, end, path);
    } else if (!err && last) {
        err = catalog_close_finding(catalog, entry->id,
                                    &(struct ending){path ? path : "", transition_reason(end),
                                                     end == END_ACCEPTED && !entry->is_dir});
        if (!err)
            err = catalog_settle_orphan(catalog, entry->id, &deleted);
    }
    file_put(file);
    journal_request(binder->journal);
    return err;
}

struct dropping {
    struct binder *binder;
    enum transition end;
};

static int drop_visited(void *context, const struct entry *entry, const char *path)
{
    const struct dropping *dropping = context;

    (void)path;
    return drop_one(dropping->binder, entry, dropping->end);
}

int entry_drop(struct binder *binder, const struct entry *entry, enum transition end)
{
    int err = 0;

    if (entry->is_dir && entry->id)
        err = catalog_walk_below(binder->catalog, entry->id, "", drop_visited,
                                 &(struct dropping){binder, end});
    return err ? err : drop_one(binder, entry, end);
}

int entry_drop_at(struct binder *binder, int64_t parent, const char *name, bool is_dir,
                  enum transition end)
{
    int64_t id;
    int err = catalog_get_entry(binder->catalog, parent, name, is_dir, &id);

    if (err && err != -ECATALOG)
        return err == -ENOENT ? 0 : err;

    struct entry entry = entry_make(parent, name, is_dir, id);
    return entry_drop(binder, &entry, end);
}

/* Drops what the catalog has at `place` that would be in the way of a thing like `arriving`. */
static int make_way(struct binder *binder, const struct entry *place, bool arriving_is_dir,
                    bool occupant_leaves)
{
    int err = 0;

    for (int is_dir = 0; is_dir <= arriving_is_dir && !err; is_dir++)
        if (!occupant_leaves || is_dir != place->is_dir)
            err = entry_drop_at(binder, place->parent, place->name, is_dir, END_REPLACED);
    return err;
}

/* Removes the entry at `from`, if there is one, and makes `moved` say where it goes. */
static int lift(struct binder *binder, struct entry from, const struct entry *to,
                struct entry *moved)
{
    int err = catalog_get_entry(binder->catalog, from.parent, from.name, from.is_dir, &from.id);

    *moved = entry_make(to->parent, to->name, from.is_dir, from.id);
    if (!err)
        err = entry_remove(binder, &from);
    return err == -ENOENT ? 0 : err;
}

int entry_rename(struct binder *binder, const struct entry *from, const struct entry *to,
                 bool exchange, int64_t serial)
{
    struct catalog *catalog = binder->catalog;
    struct entry moved[2] = {0};
    int err = make_way(binder, to, from->is_dir, exchange);

    if (!err && exchange)
        err = make_way(binder, from, to->is_dir, true);
    if (from->is_dir || to->is_dir)
        tree_drop_tags(binder->tree);

    catalog_lock(catalog);
    if (!err)
        err = lift(binder, *from, to, &moved[0]);
    if (!err && exchange)
        err = lift(binder, *to, from, &moved[1]);
    for (size_t i = 0; i < 2 && !err; i++)
        if (moved[i].id)
            err = entry_add(binder, &moved[i]);
    if (!err && serial)
        err = catalog_delete_intent(catalog, serial);
    if (err)
        catalog_abandon(catalog, err); /* half of this must never commit */
    catalog_unlock(catalog);
    return err;
}

int entry_unshare(struct binder *binder, const struct entry *entry, struct file **out)
{
    struct file *shared = NULL, *copy = NULL;
    int64_t names;
    int err = entry_count(binder, entry->id, &names);

    if (!err)
        err = file_get(binder->files, entry->id, names > 1 ? &shared : out);
    if (err || !shared)
        return err;

    err = file_copy(shared, &copy);
    file_put(shared);
    if (!err)
        err = entry_repoint(binder, entry, file_id(copy));
    if (err)
        file_put(copy);
    else
        *out = copy;
    intent_barrier(binder->journal);
    return err;
}

int entry_recheck(struct binder *binder, const struct entry *entry)
{
    int64_t id;
    int err = catalog_get_entry(binder->catalog, entry->parent, entry->name, entry->is_dir, &id);

    return !err && id != entry->id ? -ENOENT : err;
}

int entry_stat(struct binder *binder, const struct entry *entry, struct inode *inode)
{
    AUTO_FREE char *path = NULL;
    int err = catalog_entry_path(binder->catalog, entry, &path);

    if (err)
        return err == -ENOENT ? -ECATALOG : err;
    err = store_stat_path(home_store(binder->home), path, inode);
    if (!err && (inode->st.st_mode & S_IFMT) != (entry->is_dir ? S_IFDIR : S_IFREG))
        err = -ENOENT;
    return err;
}

bool entry_is_near(struct binder *binder, const struct entry *entry, const struct node *node)
{
    AUTO_FREE char *path = NULL;
    struct inode above;
    const char *rest;

    return catalog_entry_path(binder->catalog, entry, &path) ||
           store_stat_above(home_store(binder->home), path, &above, &rest) ||
           above.st.st_dev == node_device(node);
}
