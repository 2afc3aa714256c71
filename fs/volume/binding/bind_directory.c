/*
 * Binding a directory. Its record holds nothing but a hint, by which it follows a rename outside
 * the mount and takes all below it along. The id is kept as its node's tag.
 */
#include <string.h>

#include "fs/volume/binding/inside.h"

static int put_record(struct binder *binder, const struct trail *step, int64_t id, unsigned flags)
{
    flags |= node_is_mount_root(step->node) ? RECORD_MOUNT : 0;

    struct record record = {id, flags, node_hint(step->node),
                            home_settings(binder->home)->generation, .mode = S_IFDIR};

    journal_include(binder->journal, step->place.dir);
    return catalog_put_record(binder->catalog, &record);
}

static int get_record(struct binder *binder, int64_t id, struct record *record)
{
    int err = catalog_get_record(binder->catalog, id, record);

    ranges_clear(&record->blank);
    return err;
}

/* There is nothing to lose, so a damaged record is simply written again. */
static int refresh(struct binder *binder, const struct trail *step, int64_t id, unsigned news)
{
    struct hint hint = node_hint(step->node);
    struct record record;
    int err = get_record(binder, id, &record);

    if (err && err != -ECATALOG)
        return err;
    news |= node_is_mount_root(step->node) ? RECORD_MOUNT : 0;
    if (!err && (!hint.birth || hint_equal(record.hint, hint)) && !(news & ~record.flags))
        return 0;
    return put_record(binder, step, id, news | (err ? 0 : record.flags));
}

/*
 * 1 if the record `wanted->id` is of this directory, and its `old` name is empty now. If another
 * has taken that name, the record stays to check that one, and the files follow their inodes
 * singly.
 */
static int has_left(struct binder *binder, const struct trail *step, const struct entry *wanted,
                    struct entry *old)
{
    struct record record;
    struct inode inode;
    int err = get_record(binder, wanted->id, &record);

    if (err || !S_ISDIR(record.mode) || !hint_equal(record.hint, node_hint(step->node)))
        return err == -ECATALOG ? 0 : err;

    *old = (struct entry){0};
    err = catalog_next_name(binder->catalog, wanted->id, old);
    if (err)
        return err == -ENOENT ? 1 : err;
    if (old->parent == wanted->parent && !strcmp(old->name, wanted->name))
        return -ECATALOG; /* the index has the entry that the table has lost */
    return entry_stat(binder, old, &inode) == -ENOENT &&
           (node_device(step->node) != node_device(step->place.dir) || /* a whole subvolume */
            entry_is_near(binder, old, step->node));
}

/* Moves the record of a directory that was renamed outside the mount to `entry`. */
static int follow(struct binder *binder, const struct trail *step, struct entry *entry)
{
    struct catalog *catalog = binder->catalog;
    struct hint hint = node_hint(step->node);
    struct entry old = {0};
    int found = hint.birth ? 0 : -ENOENT;

    while (!found) {
        found = catalog_next_with_inode(catalog, hint.inode, entry->id, &entry->id);
        if (!found)
            found = has_left(binder, step, entry, &old);
    }
    if (found < 0)
        return found;

    int err = put_record(binder, step, entry->id, RECORD_MOVED);
    return err ? err : entry_move(binder, &old, entry);
}

static int make_record(struct binder *binder, const struct trail *step, struct entry *entry)
{
    struct change change = change_begin(binder->journal);

    entry->id = journal_new_id(binder->journal);

    int err = put_record(binder, step, entry->id, 0);
    if (!err)
        err = entry_add(binder, entry);
    change_end(change);
    return err;
}

/* `*id` is that of the directory above, and then its own. */
static int bind_step(struct binder *binder, const struct trail *step, bool create, int64_t *id)
{
    struct entry entry = entry_make(*id, step->place.name, true, 0);
    int err = catalog_get_entry(binder->catalog, entry.parent, entry.name, true, id);

    if (err != -ENOENT)
        return err ? err : refresh(binder, step, *id, 0);

    err = entry_respell(binder, &step->place, &entry);
    if (!err)
        err = refresh(binder, step, entry.id, RECORD_MOVED);
    else if (err == -ENOENT)
        err = follow(binder, step, &entry);
    if (err == -ENOENT && create)
        err = make_record(binder, step, &entry);
    *id = entry.id;
    return err;
}

static int bind_trail(struct binder *binder, struct node *dir, bool create, int64_t *id)
{
    struct trail *trail = NULL;
    int err = 0;

    assert(lock_is_held(LOCK_NAMES));
    while (!err && !(*id = node_tag(dir)))
        err = trail_climb(&trail, &dir) ? 0 : -ENOENT;
    for (; trail; trail_descend(&trail)) {
        if (!err)
            err = bind_step(binder, trail, create, id);
        if (!err) {
            node_set_tag(trail->node, *id);
            number_keep(binder, trail->node, *id);
        }
    }
    return err;
}

int bind_directory(struct binder *binder, struct node *dir, int64_t *id)
{
    return bind_trail(binder, dir, true, id);
}

int bind_recorded_directory(struct binder *binder, struct node *dir, int64_t *id)
{
    return bind_trail(binder, dir, false, id);
}

int bind_visit_directory(struct binder *binder, struct node *dir, int64_t *id, bool *moved)
{
    struct record record = {0};

    binder_lock(binder);
    int err = bind_directory(binder, dir, id);
    if (!err && *id != ROOT_RECORD)
        err = get_record(binder, *id, &record);
    *moved = !err && record.flags & RECORD_MOVED;

    unsigned flags = (record.flags & ~RECORD_MOVED) | (node_is_mount_root(dir) ? RECORD_MOUNT : 0);
    if (!err && record.id && flags != record.flags) {
        record.flags = flags;
        err = catalog_update_record(binder->catalog, &record);
    }
    binder_unlock(binder);
    return err;
}

bool bind_is_bare(struct binder *binder, int64_t id)
{
    struct record record = {0};

    return !get_record(binder, id, &record) && record.flags & RECORD_BARE;
}

int bind_set_bare(struct binder *binder, int64_t id, bool bare)
{
    struct record record = {0};

    binder_lock(binder);
    int err = get_record(binder, id, &record);
    record.flags = bare ? record.flags | RECORD_BARE : record.flags & ~RECORD_BARE;
    if (!err)
        err = catalog_update_record(binder->catalog, &record);
    binder_unlock(binder);
    return err ? err : catalog_sync(binder->catalog);
}
