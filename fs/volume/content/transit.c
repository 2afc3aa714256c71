/*
 * Files *in transit*: those of which a pool shows a mover's unfinished copy; see store/pool.h.
 *
 * That copy is no evidence against the record. So a handle that reads is *diverted* to the
 * original, by putting that under its descriptor, and comes back once the copy is whole. Writing is
 * refused, since the mover would undo it, and so is a file with no record, of which nothing says
 * which of the two is right.
 */
#include <fcntl.h>
#include <unistd.h>

#include "fs/volume/content/inside.h"
#include "fs/volume/store/cache.h"
#include "fs/volume/store/pool.h"

static bool is_longer_and_older(const void *unused, const struct inode *shown,
                                const struct inode *other)
{
    (void)unused;
    return other->st.st_size > shown->st.st_size && stamp_of(other).mtime <= stamp_of(shown).mtime;
}

bool transit_is_suspected(const struct store *store, int fd, const struct inode *inode)
{
    AUTO_CLOSE int original = pool_find_original(store, fd, inode, is_longer_and_older, NULL);

    return original >= 0;
}

static bool is_as_recorded(const struct record *record, const struct inode *inode)
{
    struct stamp stamp = stamp_of(inode);

    return stamp.size == record->stamp.size && stamp.mtime == record->stamp.mtime;
}

/* It is found by a path on the other disk, which must not lead to some other user's file. */
static bool is_recorded_original(const void *context, const struct inode *shown,
                                 const struct inode *other)
{
    const struct record *record = context;

    return is_as_recorded(record, other) && other->st.st_uid == record->uid &&
           shown->st.st_size <= other->st.st_size;
}

int content_refuse_in_transit(struct content *content, struct file *file, int dir_fd,
                              const char *name, const struct inode *inode)
{
    if (inode->local)
        return 0;

    struct record record = file_view(file).record;
    if (is_as_recorded(&record, inode))
        return 0;

    AUTO_CLOSE int named = *name ? openat(dir_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC) : -1;
    AUTO_CLOSE int original = pool_find_original(home_store(content->home), *name ? named : dir_fd,
                                                 inode, is_recorded_original, &record);
    return original < 0 ? 0 : -EMOVING;
}

static int come_back(struct handle *handle)
{
    int own_fd = handle->own_fd;
    int err = own_fd < 0 ? 0 : MIN(sys_result(dup3(own_fd, handle->backing.fd, O_CLOEXEC)), 0);

    if (own_fd >= 0 && !err) {
        handle->own_fd = -1;
        node_set_whole_size(handle->node, 0);
        close(own_fd);
    }
    return err;
}

static int divert(struct handle *handle, int original, uint64_t size)
{
    AUTO_CLOSE int fd = fd_reopen_quietly(original, O_RDONLY);

    if (fd < 0 || handle->flags & (OPEN_WRITE | OPEN_TRUNCATE))
        return -EMOVING;
    if (handle->flags & OPEN_UNCACHED)
        cache_evict(handle->backing.store, fd);
    if (handle->own_fd < 0)
        handle->own_fd = sys_result(fcntl(handle->backing.fd, F_DUPFD_CLOEXEC, 0));
    if (handle->own_fd < 0)
        return handle->own_fd;
    node_set_whole_size(handle->node, size);
    return MIN(sys_result(dup3(fd, handle->backing.fd, O_CLOEXEC)), 0);
}

/* With content.transit held. A move that ends between the stat and the search is seen after it. */
static int choose_source(struct handle *handle, const struct record *record)
{
    int shown_fd = handle->own_fd >= 0 ? handle->own_fd : handle->backing.fd;
    struct inode shown;
    int err = store_stat(handle->backing.store, shown_fd, "", &shown);

    if (err)
        return err;

    AUTO_CLOSE int original = is_as_recorded(record, &shown)
                                  ? -1
                                  : pool_find_original(handle->backing.store, shown_fd, &shown,
                                                       is_recorded_original, record);
    return original < 0 ? come_back(handle) : divert(handle, original, record->stamp.size);
}

int handle_look(struct handle *handle, struct inode *inode)
{
    int err = handle_stat(handle, inode);

    if (err || inode->local || handle->flags & OPEN_BLINDLY)
        return err;

    struct record record = file_view(handle->file).record;
    if (handle->own_fd < 0 && is_as_recorded(&record, inode))
        return 0;
    lock_take(&handle->content->transit);
    err = choose_source(handle, &record);
    lock_drop(&handle->content->transit);
    return err ? err : handle_stat(handle, inode);
}

int handle_stat(struct handle *handle, struct inode *inode)
{
    int err = store_stat(handle->backing.store, handle->backing.fd, "", inode);

    /* The original stands in for the node's inode. */
    if (!err && !inode->local && inode->st.st_dev != node_device(handle->node)) {
        inode->st.st_dev = node_device(handle->node);
        inode->st.st_ino = node_hint(handle->node).inode;
        inode->foreign = node_is_foreign(handle->node);
    }
    return err;
}
