/* Mode, owner, times and extended attributes. The record follows, so that rot stays `corrupt`. */
#include <fcntl.h>

#include "fs/volume/bind.h"
#include "fs/volume/internal.h"
#include "fs/volume/names.h"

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

int attributes_change(struct node *node, attribute_changer *change, void *context,
                      struct inode *after)
{
    struct volume *volume = node->tree->volume;
    struct place place = {0};
    struct file *file = NULL;
    struct change bracket;
    int err = change_begin(volume, false, &bracket);

    if (err)
        return err;

    AUTO_CLOSE int fd = node_open(node, O_PATH, after, &place);
    if (fd >= 0 && node->type == S_IFREG) {
        pthread_mutex_lock(&volume->names); /* it can be changed with no record, or a damaged one */
        if (node->file)
            file_get(volume, node->file->id, &file);
        else
            bind_wherever(node, &place, after, BIND_EXISTING, &file);
        pthread_mutex_unlock(&volume->names);
    }
    place_clear(&place);

    if (file)
        err = change_recorded(node, file, fd, change, context, after);
    else if (!(err = fd < 0 ? fd : change(fd, context)))
        err = store_stat(&volume->store, fd, "", after);
    file_put(file);
    change_end(&bracket);
    return err;
}
