#include "fs/volume/binding/absence.h"

#include "fs/volume/binding/inside.h"

static int drop_if_empty(struct binder *binder, const struct entry *entry)
{
    struct entry child = {0};
    int err = catalog_next_child(binder->catalog, entry->id, &child);

    return err == -ENOENT ? entry_drop(binder, entry, END_DELETED) : err;
}

static int adopt_removal(struct binder *binder, const struct entry *entry)
{
    AUTO_FREE char *path = NULL;
    int err = catalog_entry_path(binder->catalog, entry, &path);

    if (!err)
        err = entry_drop(binder, entry, END_ADOPTED);
    if (!err)
        log_notice("%s: was removed outside the mount; adopted that", quoted(path));
    return err;
}

static int report_missing(struct binder *binder, struct entry entry)
{
    struct file *file;
    int err = entry_unshare(binder, &entry, &file);

    if (err)
        return err;
    entry.id = file_id(file);
    if (home_settings(binder->home)->adopt &&
        transition_is_allowed(file_view(file).condition, END_ADOPTED))
        err = adopt_removal(binder, &entry);
    else
        err = file_found(file, FOUND_MISSING, (struct range){0, file_size(file)});
    file_put(file);
    return err;
}

int absence_check(struct binder *binder, const struct entry *entry, bool *absent)
{
    struct inode inode;

    binder_lock(binder);
    int err = entry_recheck(binder, entry);
    *absent = false;
    if (!err) {
        err = entry_stat(binder, entry, &inode);
        *absent = err == -ENOENT;
    }
    if (*absent)
        err = home_check_present(binder->home);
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
