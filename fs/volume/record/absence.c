#include "fs/volume/record/absence.h"

#include "fs/volume/internal.h"
#include "fs/volume/io/io.h"
#include "fs/volume/record/bind.h"
#include "fs/volume/record/entries.h"

static int drop_if_empty(struct volume *volume, const struct entry *entry)
{
    struct entry child = {0};
    int err = catalog_next_child(volume->catalog, entry->id, &child);

    return err == -ENOENT ? entry_drop(volume, entry, "deleted") : err;
}

static int report_missing(struct volume *volume, const struct entry *entry)
{
    struct file *file;
    int err = entry_unshare(volume, entry, &file);

    if (err)
        return err;
    file_lock(file);
    bool adopt = volume->settings.adopt && !(file->ledger.record.flags & RECORD_ROTTEN);
    if (!adopt)
        err = finding_add(file, STATE_MISSING, 0, file->ledger.record.stamp.size);
    file_unlock(file);

    if (adopt) {
        struct entry own = entry_make(entry->parent, entry->name, false, file->id);
        AUTO_FREE char *path = NULL;
        if (!(err = catalog_entry_path(volume->catalog, entry, &path)) &&
            !(err = entry_drop(volume, &own, "adopted")))
            log_notice("%s: was removed outside the mount; adopted that", quoted(path));
    }
    file_put(file);
    return err;
}

int absence_check(struct volume *volume, const struct entry *entry, bool *absent)
{
    struct inode inode;

    busy_mutex_lock(&volume->names);
    int err = entry_recheck(volume, entry);
    *absent = !err && (err = entry_stat(volume, entry, &inode)) == -ENOENT;
    if (*absent && !home_is_present(&volume->home, &volume->store))
        err = -EVANISHED;
    else if (*absent)
        err = entry->is_dir ? drop_if_empty(volume, entry) : report_missing(volume, entry);
    pthread_mutex_unlock(&volume->names);
    return err == -ENOENT ? 0 : err;
}

static int take_moved_flag(struct catalog *catalog, int64_t id, bool *moved)
{
    struct record record;
    int err = catalog_get_record(catalog, id, &record);

    *moved = !err && record.flags & RECORD_MOVED;
    record.flags &= ~(unsigned)RECORD_MOVED;
    if (*moved)
        err = catalog_update_record(catalog, &record);
    ranges_clear(&record.blank);
    return err;
}

int directory_visit(struct node *dir, int64_t *id, bool *moved)
{
    struct volume *volume = dir->tree->volume;

    *moved = false;
    busy_mutex_lock(&volume->names);
    int err = bind_directory(dir, id);
    if (!err && *id != ROOT_RECORD)
        err = take_moved_flag(volume->catalog, *id, moved);
    pthread_mutex_unlock(&volume->names);
    return err;
}

static int drop_accepted(struct volume *volume, const struct entry *entry)
{
    busy_mutex_lock(&volume->names);
    int err = entry->damaged ? 0 : entry_recheck(volume, entry);
    if (!err)
        err = home_is_present(&volume->home, &volume->store) ? entry_drop(volume, entry, "accepted")
                                                             : -EVANISHED;
    intent_barrier(volume);
    pthread_mutex_unlock(&volume->names);
    return err == -ENOENT ? 0 : err;
}

int entry_accept(struct volume *volume, const struct entry *entry, const char *path)
{
    AUTO_NODE struct node *node = NULL;
    struct handle *handle;
    struct inode inode;
    int err = entry->damaged ? -ECATALOG : node_resolve(volume, path, &node, &inode);

    if (!err)
        err = node->type == S_IFREG
                  ? handle_open(node, &(struct open_options){OPEN_BLINDLY}, &handle)
                  : -ENOENT;
    if (err)
        return err == -ENOENT || err == -ECATALOG ? drop_accepted(volume, entry) : err;

    if (handle->file->id == entry->id) {
        pthread_rwlock_wrlock(&handle->file->io);
        err = handle_forget(handle, "accepted");
        pthread_rwlock_unlock(&handle->file->io);
    } else { /* the name has become a link to another file */
        err = drop_accepted(volume, entry);
    }
    handle_close(handle);
    return err;
}
