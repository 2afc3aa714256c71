/* Mode, owner, times and extended attributes. The record follows, so that rot stays `corrupt`. */
#include <fcntl.h>

#include "fs/volume/internal.h"
#include "fs/volume/record/bind.h"
#include "fs/volume/tree/names.h"

static int change_recorded(struct node *node, struct file *file, int fd, attribute_changer *change,
                           void *context, struct inode *after)
{
    const struct store *store = &file->volume->store;
    struct inode before;

    pthread_rwlock_wrlock(&file->io);
    int err = intent_await_stamp(file);
    if (!err)
        err = store_stat(store, fd, "", &before);
    if (!err) {
        err = change(fd, context);

        int unknown = store_stat(store, fd, "", after);
        file_lock(file);
        if (!unknown)
            file_changed(file, node, &before, after);
        file_unlock(file);
        err = err ? err : unknown;
    }
    pthread_rwlock_unlock(&file->io);
    checkpoint_include(node);
    return err;
}

/* An O_PATH descriptor. `file` stays NULL if there is no record, or a damaged one. */
static int open_with_record(struct node *node, struct file **file)
{
    struct volume *volume = node->tree->volume;
    struct place place = {0};
    struct inode inode;

    if (node->type != S_IFREG)
        return node_open(node, O_PATH, NULL, NULL);
    busy_mutex_lock(&volume->names);
    if (node->file)
        file_get(volume, node->file->id, file);
    pthread_mutex_unlock(&volume->names);
    if (*file)
        return node_open(node, O_PATH, NULL, NULL);

    int fd = node_open(node, O_PATH, &inode, &place);
    if (fd >= 0) {
        busy_mutex_lock(&volume->names);
        bind_wherever(node, &place, &inode, BIND_EXISTING, file);
        pthread_mutex_unlock(&volume->names);
    }
    place_clear(&place);
    return fd;
}

int attributes_change(struct node *node, attribute_changer *change, void *context,
                      struct inode *after)
{
    struct volume *volume = node->tree->volume;
    struct file *file = NULL;
    struct change bracket;
    int err = change_begin(volume, DEMAND_CHANGE, &bracket);

    if (err)
        return err;

    AUTO_CLOSE int fd = open_with_record(node, &file);
    if (fd < 0)
        err = fd;
    else if (file)
        err = change_recorded(node, file, fd, change, context, after);
    else if (!(err = change(fd, context)))
        err = store_stat(&volume->store, fd, "", after);
    file_put(file);
    change_end(&bracket);
    return err;
}
