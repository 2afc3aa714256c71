#include "fs/volume/binding/absence.h"

#include "fs/volume/binding/inside.h"
#include "fs/volume/store/pool.h"

static int drop_if_empty(struct binder *binder, const struct entry *entry)
{
    struct entry child = {0};
    int err = catalog_next_child(binder->catalog, entry->id, &child);

    if (err == -ENOENT)
        err = vanished_any_in(binder, entry->id);
    return err == -ENOENT ? entry_drop(binder, entry, END_DELETED) : err;
}

static int adopt_removal(struct binder *binder, const struct entry *entry, struct file *file)
{
    AUTO_FREE char *path = NULL;
    int err = catalog_entry_path(binder->catalog, entry, &path);

    if (!err)
        err = file_lost_name(file, END_ADOPTED, path);
    if (!err)
        err = vanished_add(binder, entry);
    if (!err)
        log_notice("%s: was removed outside the mount; adopted that", quoted(path));
    return err;
}

/* A mover's copy may be read before it is renamed. Nothing is lost if its inode is there. */
static bool is_movers_copy(struct binder *binder, const struct entry *entry, struct file *file)
{
    AUTO_FREE char *path = NULL;
    struct inode original;

    return entry->name[0] == '.' && !catalog_entry_path(binder->catalog, entry, &path) &&
           pool_is_named_as_copy(home_store(binder->home), path, &original) &&
           original.st.st_ino == file_view(file).record.hint.inode;
}

/* The loss of a name is no change to the file, so its other names have no say. */
static int find_action(struct binder *binder, const struct entry *entry, enum action *action)
{
    AUTO_FREE char *path = NULL;
    struct file *file = NULL;

    *action = ACTION_PROTECT;
    if (rulebook_is_empty(binder->rules))
        return 0;

    int err = catalog_entry_path(binder->catalog, entry, &path);
    if (!err)
        err = file_get(binder->files, entry->id, &file);
    if (!err)
        *action = action_in_force(file_view(file).condition, rulebook_action(binder->rules, path));
    file_put(file);
    return err;
}

static int report_missing(struct binder *binder, struct entry entry)
{
    struct file *file;
    enum action action;
    int err = find_action(binder, &entry, &action);

    if (err || action == ACTION_IGNORE)
        return err;
    err = entry_unshare(binder, &entry, &file);
    if (err)
        return err;
    entry.id = file_id(file);
    if (is_name_of_deleted(entry.name) || is_movers_copy(binder, &entry, file))
        err = entry_drop(binder, &entry, END_DELETED);
    else if (action_adopts(action, home_settings(binder->home)->adopt) &&
             transition_is_allowed(file_view(file).condition, END_ADOPTED))
        err = adopt_removal(binder, &entry, file);
    else
        err = file_found(file, FOUND_MISSING, (struct range){0, file_size(file)});
    file_put(file);
    return err;
}

/* Of two names that a store takes for one, it can have only one. -ENOENT if that is the other. */
static int check_spelling(struct binder *binder, const struct entry *entry)
{
    AUTO_NODE struct node *dir = NULL;
    AUTO_FREE char *path = NULL;
    AUTO_FREE char *spelled = NULL;
    struct inode inode;
    int64_t other;

    if (catalog_record_path(binder->catalog, entry->parent, &path) ||
        node_resolve(tree_root(binder->tree), path, &dir, &inode) ||
        node_spell(dir, entry->name, &spelled) || !spelled)
        return 0;
    return catalog_get_entry(binder->catalog, entry->parent, spelled, entry->is_dir, &other)
               ? 0
               : -ENOENT;
}

static int look(struct binder *binder, const struct entry *entry, bool *absent)
{
    struct inode inode;
    int err = entry_recheck(binder, entry);

    *absent = false;
    if (err)
        return err;
    err = entry_stat(binder, entry, &inode);
    if (!err && !entry->is_dir && node_folds(tree_root(binder->tree)))
        err = check_spelling(binder, entry);
    *absent = err == -ENOENT;
    return *absent ? home_check_present(binder->home) : err;
}

int absence_look(struct binder *binder, const struct entry *entry, bool *absent)
{
    binder_lock(binder);
    int err = look(binder, entry, absent);
    binder_unlock(binder);
    return err == -ENOENT ? 0 : err;
}

int absence_check(struct binder *binder, const struct entry *entry, bool *absent)
{
    binder_lock(binder);
    int err = look(binder, entry, absent);
    if (*absent && !err)
        err = entry->is_dir ? drop_if_empty(binder, entry) : report_missing(binder, *entry);
    binder_unlock(binder);
    return err == -ENOENT ? 0 : err;
}

int absence_accept(struct binder *binder, const struct entry *entry)
{
    binder_lock(binder);
    int err = entry->damaged ? 0 : entry_recheck(binder, entry);
    if (!err)
        err = home_check_present(binder->home);
    if (!err)
        err = entry_drop(binder, entry, END_ACCEPTED);
    intent_barrier(binder->journal);
    binder_unlock(binder);
    return err == -ENOENT ? 0 : err;
}

/* Fills in its record, but for `blank`. */
static bool is_lost_mount(struct binder *binder, const struct entry *dir, struct record *record)
{
    struct inode inode;
    int err = catalog_get_record(binder->catalog, dir->id, record);

    ranges_clear(&record->blank);
    return !err && record->flags & RECORD_MOUNT &&
           (entry_stat(binder, dir, &inode) || !inode.mount_root);
}

int absence_find_lost_mount(struct binder *binder, int64_t dir, char **path)
{
    struct entry entry = {.parent = dir};
    struct record record;
    int err = catalog_record_path(binder->catalog, dir, path); /* which would notice a cycle */

    while (!err) {
        free(*path);
        *path = NULL;
        dir = entry.parent;
        entry = (struct entry){0};
        err = dir == ROOT_RECORD ? -ENOENT : catalog_next_name(binder->catalog, dir, &entry);
        if (!err && is_lost_mount(binder, &entry, &record))
            return catalog_entry_path(binder->catalog, &entry, path);
    }
    return err;
}

int absence_accept_lost_mount(struct binder *binder, const struct entry *dir)
{
    struct record record;
    int err = 0;

    binder_lock(binder);
    if (is_lost_mount(binder, dir, &record)) {
        record.flags &= ~RECORD_MOUNT;
        err = catalog_update_record(binder->catalog, &record);
    }
    binder_unlock(binder);
    return err;
}
