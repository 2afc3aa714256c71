#include <string.h>

#include "fs/volume/internal.h"
#include "fs/volume/record/bind.h"
#include "fs/volume/record/entries.h"

static bool is_bound(struct node *dir)
{
    int64_t ancestry[ANCESTRY_MAX];
    size_t count = dir->era == dir->tree->volume->era ? node_ancestry(dir, ancestry) : 0;

    return count == ANCESTRY_MAX || (count && ancestry[count - 1] == ROOT_RECORD);
}

static int put_record(struct node *dir, const struct place *place, int64_t id, unsigned flags)
{
    struct volume *volume = dir->tree->volume;
    struct record record = {id, flags, dir->hint, volume->settings.generation, .mode = S_IFDIR};

    checkpoint_include(place->dir);
    return catalog_put_record(volume->catalog, &record);
}

/* A directory's record holds nothing but its hint, so a damaged one is simply written again. */
static int refresh(struct node *dir, const struct place *place, int64_t id)
{
    struct record record;
    int err = catalog_get_record(dir->tree->volume->catalog, id, &record);

    ranges_clear(&record.blank);
    if (err && err != -ECATALOG)
        return err;
    if (!err && (!dir->hint.birth || hint_equal(record.hint, dir->hint)))
        return 0;
    return put_record(dir, place, id, err ? 0 : record.flags);
}

/*
 * Whether the directory that the record `id` stands for has left its name empty. If another has
 * taken the name, the record stays to check that one, and the files follow their inodes singly.
 */
static int has_left(struct node *dir, int64_t id, const struct entry *wanted, struct entry *old)
{
    struct volume *volume = dir->tree->volume;
    struct record record;
    struct inode inode;
    int err = catalog_get_record(volume->catalog, id, &record);

    ranges_clear(&record.blank);
    if (err || !S_ISDIR(record.mode) || !hint_equal(record.hint, dir->hint))
        return err == -ECATALOG ? 0 : err;

    *old = (struct entry){0};
    err = catalog_next_name(volume->catalog, id, old);
    if (err)
        return err == -ENOENT ? 1 : err;
    if (old->parent == wanted->parent && !strcmp(old->name, wanted->name))
        return -ECATALOG; /* the index has the entry that the table has lost */
    return entry_stat(volume, old, &inode) == -ENOENT;
}

/* Moves the record of a directory that was renamed outside the mount to `entry`. */
static int follow(struct node *dir, const struct place *place, struct entry *entry)
{
    struct volume *volume = dir->tree->volume;
    struct catalog *catalog = volume->catalog;
    struct entry old = {0};
    int found = dir->hint.birth ? 0 : -ENOENT;

    while (!found &&
           !(found = catalog_next_with_inode(catalog, dir->hint.inode, entry->id, &entry->id)))
        found = has_left(dir, entry->id, entry, &old);
    if (found < 0)
        return found;

    int err = put_record(dir, place, entry->id, RECORD_MOVED);
    catalog_lock(catalog);
    if (!err)
        err = entry_put(volume, entry);
    if (!err && old.id && (err = catalog_delete_entry(catalog, old.parent, old.name, true)))
        catalog_abandon(catalog, err);
    catalog_unlock(catalog);
    intent_barrier(volume);
    return err;
}

static int bind_at(struct node *dir, const struct place *place, int64_t parent, int64_t *id)
{
    struct volume *volume = dir->tree->volume;
    int err = catalog_get_entry(volume->catalog, parent, place->name, true, id);

    if (err != -ENOENT)
        return err ? err : refresh(dir, place, *id);

    struct entry entry = entry_make(parent, place->name, true, 0);
    err = follow(dir, place, &entry);
    if (err == -ENOENT) {
        entry.id = volume->next_record++;
        err = put_record(dir, place, entry.id, 0);
        if (!err)
            err = entry_put(volume, &entry);
    }
    *id = entry.id;
    return err;
}

int bind_directory(struct node *dir, int64_t *id)
{
    struct trail *trail = NULL;
    int err = 0;

    while (!err && dir->record != ROOT_RECORD && !(dir->record && is_bound(dir)))
        err = trail_climb(&trail, &dir) ? 0 : -ENOENT;
    for (*id = dir->record; trail; trail_descend(&trail)) {
        if (err || (err = bind_at(trail->node, &trail->place, *id, id)))
            continue;
        trail->node->record = *id;
        trail->node->era = trail->node->tree->volume->era;
    }
    return err;
}
