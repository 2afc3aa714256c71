/* Opening and closing. */
#include <fcntl.h>
#include <unistd.h>

#include "fs/volume/internal.h"
#include "fs/volume/io/expected.h"
#include "fs/volume/io/io.h"
#include "fs/volume/record/bind.h"

/* In one call. Someone may be writing to the file outside the mount right now. */
#define MAX_ADOPTIONS 8

/*
 * Checking needs to read, even a file that its user may only write or run. Root can; any other
 * daemon lends itself the right for a moment, if it owns the file.
 */
static int open_despite_mode(struct node *node, int flags, struct inode *inode, struct place *place)
{
    pthread_mutex_t *names = &node->tree->volume->names;
    AUTO_CLOSE int path_fd = node_open(node, O_PATH, inode, place);
    struct short_text path = fd_path(path_fd);

    if (path_fd < 0)
        return path_fd;
    busy_mutex_lock(names); /* before this, the mode may have been on loan to another thread */
    int fd = store_stat(&node->tree->volume->store, path_fd, "", inode);
    mode_t mode = inode->st.st_mode & ALLPERMS;
    bool lent = !fd && !(mode & S_IRUSR) && chmod(path.text, mode | S_IRUSR) == 0;
    if (!fd)
        fd = fd_reopen(path_fd, flags);
    if (lent)
        chmod(path.text, mode);
    pthread_mutex_unlock(names);
    return fd;
}

/* Drops O_NOATIME and O_DIRECT from `flags` where they are refused. */
static int open_backing(struct node *node, unsigned wanted, int *flags, struct inode *inode,
                        struct place *place)
{
    *flags = (wanted & (OPEN_WRITE | OPEN_TRUNCATE) ? O_RDWR : O_RDONLY) |
             (wanted & OPEN_UNCACHED ? O_DIRECT : 0) | (wanted & OPEN_NOATIME ? O_NOATIME : 0);
    for (;;) {
        int fd = node_open(node, *flags, inode, place);
        if (fd == -EPERM && *flags & O_NOATIME)
            *flags &= ~O_NOATIME;
        else if (fd == -EINVAL && *flags & O_DIRECT)
            *flags &= ~O_DIRECT;
        else if (fd == -EACCES && wanted & OPEN_ANY_MODE)
            return open_despite_mode(node, *flags, inode, place);
        else
            return fd;
    }
}

struct handle *handle_attach(struct node *node, struct file *file, int fd,
                             const struct inode *inode, const struct open_options *options)
{
    struct handle *handle = xcalloc(1, sizeof(*handle));

    *handle = (struct handle){
        .volume = file->volume,
        .node = node_get(node),
        .file = file,
        .pipeline = options->pipeline ? options->pipeline : file->volume->pipeline,
        .loan.fd = fd,
        .flags = options->flags,
        .abandoned = options->abandoned,
        .context = options->context,
        .opened = *inode,
    };
    file->strict_handles += (handle->flags & OPEN_STRICTLY) != 0;
    if (file->handles++ == 0) {
        file->node = node;
        node->file = file;
    }
    node_lend(node, &handle->loan);
    return handle;
}

int handle_stat(struct handle *handle, struct inode *inode)
{
    return store_stat(&handle->volume->store, handle->loan.fd, "", inode);
}

static int observe(struct handle *handle)
{
    struct file *file = handle->file;

    pthread_rwlock_rdlock(&file->io);
    int err = handle_stat(handle, &handle->opened);
    if (!err) {
        uint64_t digest = stamp_digest(&handle->opened);
        file_lock(file);
        err = finding_observe(file, &handle->opened);
        if (!(handle->flags & OPEN_DAMAGED)) /* a scrub or an attribute drops no pages */
            handle->cache_is_stale |=
                atomic_exchange(&handle->node->seen, err ? 0 : digest) != digest ||
                file->finding.state;
        file_unlock(file);

        bool tolerated = handle->flags & OPEN_DAMAGED ||
                         (handle->volume->options.serve_damage && !(handle->flags & OPEN_WRITE));
        if (err == -EDAMAGE && tolerated)
            err = 0;
    }
    pthread_rwlock_unlock(&file->io);
    return err;
}

static int prepare(struct handle *handle, const struct open_options *options)
{
    ssize_t err;
    int tries = 0;

    if (options->flags & OPEN_TRUNCATE) {
        handle->cache_is_stale = true;
        return handle_truncate(handle, 0, options->caller);
    }
    if (options->flags & OPEN_UNCACHED && !handle->direct)
        drop_cached_pages(handle->loan.fd, 0, 0);
    if (options->flags & OPEN_BLINDLY)
        return 0;
    if ((err = expected_recheck(handle)))
        return (int)err;
    do
        err = observe(handle);
    while (adopt_and_retry(handle, &err, &tries));
    return (int)err;
}

int handle_open(struct node *node, const struct open_options *options, struct handle **out)
{
    struct volume *volume = node->tree->volume;
    struct place place = {0};
    struct inode inode;
    struct file *file;
    int flags, err;

    if (node->type != S_IFREG)
        return node->type == S_IFDIR ? -EISDIR : -EINVAL;
    if (options->flags & (OPEN_WRITE | OPEN_TRUNCATE) && volume->options.read_only)
        return -EROFS;

    /* The catalog's last room is kept for freeing space, which a file opened to read cannot do. */
    int refusal = options->flags & (OPEN_WRITE | OPEN_TRUNCATE | OPEN_BLINDLY)
                      ? 0
                      : catalog_admit(volume->catalog, DEMAND_CHANGE);
    int fd = open_backing(node, options->flags, &flags, &inode, &place);
    busy_mutex_lock(&volume->names);
    if (fd < 0)
        err = fd;
    else if (node->file && !options->place)
        err = file_get(volume, node->file->id, &file);
    else
        err = bind_wherever(node, options->place ? options->place : &place, &inode,
                            refusal ? BIND_EXISTING : BIND_CREATE, &file);
    if (fd >= 0 && err == -ENOENT && refusal)
        err = refusal;
    if (!err)
        *out = handle_attach(node, file, fd, &inode, options);
    pthread_mutex_unlock(&volume->names);
    place_clear(&place);
    if (err) {
        close_if_open(&fd);
        return err;
    }

    (*out)->direct = flags & O_DIRECT;
    if ((err = prepare(*out, options)))
        handle_close(*out);
    return err;
}

void handle_close(struct handle *handle)
{
    struct file *file = handle->file;

    busy_mutex_lock(&handle->volume->names);
    node_reclaim(handle->node, &handle->loan);
    file->strict_handles -= (handle->flags & OPEN_STRICTLY) != 0;
    if (--file->handles == 0) {
        file->node = NULL;
        handle->node->file = NULL;
    }
    file_put(file);
    pthread_mutex_unlock(&handle->volume->names);
    close(handle->loan.fd);
    node_put(handle->node, 1);
    free(handle);
}

bool handle_cache_is_stale(const struct handle *handle)
{
    return handle->cache_is_stale;
}

int64_t handle_record(const struct handle *handle)
{
    return handle->file->id;
}

int handle_sync(struct handle *handle, bool data_only)
{
    int err = sys_result(data_only ? fdatasync(handle->loan.fd) : fsync(handle->loan.fd));

    /* The store reports lost data once, and so the next checkpoint would not hear of it. */
    if (err && err != -EINVAL)
        volume_fail(handle->volume, err, "cannot sync a file");
    return err;
}

int handle_forget(struct handle *handle, const char *reason)
{
    struct file *file = handle->file;
    struct inode inode;
    int err = handle_stat(handle, &inode);

    /* Once the content is durable, sums of it need no intent. */
    if (!err && !handle->volume->home.scratch && (err = handle_sync(handle, false)) == -EINVAL)
        err = 0;
    if (err)
        return err;

    file_lock(file);
    err = ledger_forget(&file->ledger, (uint64_t)inode.st.st_size);
    if (!err) {
        file_restamp(file, &inode);
        file->ledger.record.flags &= ~(unsigned)RECORD_TOUCHED;
        file->ledger.record.verified = 0;
        file->ledger.record.resume = 0;
        err = ledger_flush(&file->ledger);
    }
    if (!err)
        err = finding_close(file, NULL, reason);
    file_unlock(file);
    file->forgotten = true;
    handle->node->seen = 0;
    intent_barrier(handle->volume);
    return err;
}

static int adopt(struct handle *handle)
{
    struct file *file = handle->file;
    struct inode inode;

    pthread_rwlock_wrlock(&file->io);
    int err = handle_stat(handle, &inode);
    file_lock(file);
    bool due = !err && finding_is_adoptable(file, &inode); /* another thread may have been first */
    bool had_sums = !ledger_knows_nothing(&file->ledger);
    file_unlock(file);
    if (due)
        err = handle_forget(handle, "adopted");
    pthread_rwlock_unlock(&file->io);

    handle->adopted = true;
    if (due && had_sums && !err) {
        AUTO_FREE char *path = node_path(handle->node);
        log_notice("%s: was changed outside the mount; adopted it as it is now", quoted(path));
    }
    return err;
}

bool adopt_and_retry(struct handle *handle, ssize_t *result, int *tries)
{
    if (*result != -EEDITED)
        return false;
    *result = ++*tries > MAX_ADOPTIONS ? -EBUSY : adopt(handle);
    return *result == 0;
}

struct file_status handle_status(struct handle *handle)
{
    return file_status(handle->file);
}
