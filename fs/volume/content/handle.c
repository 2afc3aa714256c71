/* Opening and closing. */
#include <fcntl.h>
#include <unistd.h>

#include "fs/volume/binding/number.h"
#include "fs/volume/content/inside.h"
#include "fs/volume/store/cache.h"

/* In one call. Someone may be writing to the file outside the mount right now. */
#define MAX_ADOPTIONS 8

struct content *content_open(struct home *home, struct journal *journal, struct binder *binder,
                             struct sources *sources, struct pipeline *pipeline)
{
    struct content *content = xcalloc(1, sizeof(*content));

    *content = (struct content){home, journal, binder, sources, pipeline, LOCK_INIT(LOCK_TRANSIT)};
    return content;
}

void content_close_handles(struct content *content)
{
    for (struct node *node; (node = bind_any_in_use(content->binder));)
        handle_close(container_of(node_any_fd(node), struct handle, open_fd));
}

void content_close(struct content *content)
{
    free(content);
}

uint64_t content_disagreements(const struct content *content)
{
    return content->disagreements;
}

/* Checking needs to read, even a file that its user may only write or run. */
static int open_despite_mode(struct node *node, int flags, struct inode *inode, struct place *place)
{
    AUTO_CLOSE int path_fd = node_open(node, O_PATH, inode, place);

    return path_fd < 0 ? path_fd : node_reopen_despite_mode(node, path_fd, flags);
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

struct handle *handle_of_new(struct content *content, struct node *node, struct file *file, int fd,
                             const struct inode *inode)
{
    const struct settings *settings = home_settings(content->home);
    struct handle *handle = xcalloc(1, sizeof(*handle));

    *handle = (struct handle){content,           node_get(node),         file,
                              content->pipeline, settings->segment_size, file_sums(file),
                              OPEN_WRITE,        .open_fd.fd = fd,       .opened = *inode};
    handle->backing = (struct backing){home_store(content->home), fd, inode->honours_direct};
    handle->own_fd = -1;
    node_add_fd(node, &handle->open_fd);
    return handle;
}

bool handle_serves_damage(struct handle *handle)
{
    return home_options(handle->content->home)->serve_damage ||
           file_action(handle->file) == ACTION_LOG;
}

bool handle_goes_by_disk(struct handle *handle)
{
    return file_is_ignored(handle->file) ||
           (handle_serves_damage(handle) && file_view(handle->file).condition.finding);
}

uint64_t handle_size(struct handle *handle)
{
    struct inode inode;

    return handle_goes_by_disk(handle) && !handle_stat(handle, &inode) ? (uint64_t)inode.st.st_size
                                                                       : file_size(handle->file);
}

/* Whether it is opened for a program to read or write, and not to be checked. */
static bool is_for_use(unsigned flags)
{
    return flags & (OPEN_WRITE | OPEN_TRUNCATE) || !(flags & (OPEN_DAMAGED | OPEN_BLINDLY));
}

static int observe(struct handle *handle)
{
    bool tolerates = handle->flags & OPEN_DAMAGED ||
                     (handle->flags & OPEN_WRITE ? file_action(handle->file) == ACTION_LOG
                                                 : handle_serves_damage(handle));

    file_begin_reading(handle->file);
    int err = handle_look(handle, &handle->opened);
    if (!err) {
        uint64_t digest = stamp_digest(&handle->opened);
        err = file_is_ignored(handle->file) ? 0 : file_observe(handle->file, &handle->opened);
        if (!(handle->flags & OPEN_DAMAGED)) /* a scrub or an attribute drops no pages */
            handle->cache_is_stale |= node_set_seen(handle->node, err ? 0 : digest) != digest ||
                                      file_view(handle->file).condition.finding;
    }
    file_end_access(handle->file);
    return err == -EDAMAGE && tolerates ? 0 : err;
}

/*
 * A store to a mapping moves the ctime only if the page was clean. So before a file's bytes are
 * taken for those that go with its ctime, any that a program outside has mapped are made so.
 */
static void clean_pages(struct handle *handle)
{
    if (!home_has_sources(handle->content->home) || file_is_ignored(handle->file))
        return;

    struct record record = file_view(handle->file).record;
    if (!record.total.known || !(record.flags & RECORD_PRISTINE) ||
        !stamp_equal(record.stamp, stamp_of(&handle->opened)))
        cache_flush(handle->backing.fd, 0, 0);
}

static int prepare(struct handle *handle, const struct open_options *options)
{
    int tries = 0;

    if (options->flags & OPEN_TRUNCATE) {
        handle->cache_is_stale = true;
        return handle_truncate(handle, 0, options->caller);
    }
    handle->reads_disk = options->flags & OPEN_UNCACHED && disk_get_past_cache(&handle->backing);
    if (options->flags & OPEN_BLINDLY)
        return 0;
    clean_pages(handle);

    ssize_t err = expected_recheck(handle, &options->cancel);
    if (err)
        return (int)err;
    do
        err = observe(handle);
    while (adopt_and_retry(handle, &err, &tries));
    return (int)err;
}

/* Somebody has had it open since it was ignored, and what they write from now on is followed. */
static int give_record(struct handle *handle, struct use use)
{
    file_begin_writing(handle->file);
    int err = handle_stat(handle, &handle->opened);
    if (!err)
        err = bind_give_record(handle->content->binder, handle->node, &handle->opened, use);
    file_end_access(handle->file);
    return err;
}

/* Recovery opens blindly, and has a record follow what was written, ignored or not. */
static int apply_rules(struct handle *handle, struct use use)
{
    struct file *file = handle->file;
    bool needs_record = !file_has_record(file) && file_action(file) != ACTION_IGNORE;
    int err = needs_record ? give_record(handle, use) : 0;

    if (err || is_for_use(handle->flags) || (handle->flags & OPEN_BLINDLY && file_has_record(file)))
        return err;
    return file_is_ignored(file) ? -EIGNORED : 0;
}

static int open_regular(struct content *content, struct node *node,
                        const struct open_options *options, struct handle **out)
{
    struct place found = {0};
    struct inode inode;
    struct file *file;
    int flags;
    int fd = open_backing(node, options->flags, &flags, &inode, &found);
    bool moving = fd >= 0 && transit_is_suspected(home_store(content->home), fd, &inode);
    struct use use = {options->place ? options->place : &found, options->place, .create = !moving};
    int err = fd < 0 ? fd : bind_use(content->binder, node, &inode, use, &file);

    if (err) {
        place_clear(&found);
        close_if_open(&fd);
        return moving && err == -ENOENT ? -EMOVING : err;
    }

    struct handle *handle = handle_of_new(content, node, file, fd, &inode);
    handle->flags = options->flags;
    handle->backing.direct = flags & O_DIRECT;
    if (options->pipeline)
        handle->pipeline = options->pipeline;
    if (handle->flags & OPEN_STRICTLY)
        file_forbid_adoption(file, 1);

    err = node_is(node, &inode) ? apply_rules(handle, use) : -ESTALE; /* it has just been moved */
    place_clear(&found);
    if (!err)
        err = prepare(handle, options);
    if (err)
        handle_close(handle);
    else
        *out = handle;
    return err;
}

/*
 * The bytes of an alias may be another file's, so it is used only once its own sums have matched.
 * Then its name is nearly always apart no more, and the caller is sent to look it up again.
 */
static int prove_alias(struct content *content, struct node *alias, bool writes,
                       const struct cancel *cancel)
{
    struct open_options options = {OPEN_NOATIME | OPEN_ANY_MODE | OPEN_DAMAGED, .cancel = *cancel};
    struct handle *handle;
    int err = open_regular(content, alias, &options, &handle);

    if (err)
        return err;
    err = handle_prove(handle, cancel);
    if (err == -EDAMAGE && !writes && handle_serves_damage(handle))
        err = 0;
    handle_close(handle);
    return err;
}

int handle_open(struct content *content, struct node *node, const struct open_options *options,
                struct handle **out)
{
    bool writes = options->flags & (OPEN_WRITE | OPEN_TRUNCATE);

    if (node_type(node) != S_IFREG)
        return node_type(node) == S_IFDIR ? -EISDIR : -EINVAL;
    if (writes && home_options(content->home)->read_only)
        return -EROFS;
    if (node_alias(node) && is_for_use(options->flags)) {
        int err = prove_alias(content, node, writes, &options->cancel);
        if (writes || err)
            return err ? err : -EBUSY;
    }
    return open_regular(content, node, options, out);
}

void handle_close(struct handle *handle)
{
    if (handle->flags & OPEN_STRICTLY)
        file_forbid_adoption(handle->file, -1);
    if (handle->flags &
        (OPEN_STRICTLY | OPEN_UNCACHED)) /* a job may have found damage, and left it */
        file_tell(handle->file);
    if (handle->making)
        making_close(handle->making);
    digesting_stop(handle);
    if (handle->flags & (OPEN_WRITE | OPEN_TRUNCATE))
        file_writer_is_done(handle->file);
    bind_release(handle->content->binder, handle->node, handle->file);
    node_remove_fd(handle->node, &handle->open_fd);
    close(handle->backing.fd);
    close_if_open(&(int){handle->own_fd});
    node_put(handle->node, 1);
    free(handle);
}

bool handle_cache_is_stale(const struct handle *handle)
{
    return handle->cache_is_stale;
}

bool handle_reads_disk(const struct handle *handle)
{
    return handle->reads_disk;
}

struct file *handle_file(const struct handle *handle)
{
    return handle->file;
}

struct node *handle_node(const struct handle *handle)
{
    return handle->node;
}

int handle_sync(struct handle *handle, bool data_only)
{
    int fd = handle->backing.fd;
    int err = sys_result(data_only ? fdatasync(fd) : fsync(fd));

    /* The store reports lost data once, and so the next checkpoint would not hear of it. */
    if (err && err != -EINVAL)
        home_fail(handle->content->home, err, "cannot sync a file");
    return err;
}

int handle_forget(struct handle *handle, enum transition end)
{
    struct inode inode;
    int err = handle_stat(handle, &inode);

    /* Once the content is durable, sums of it need no intent. */
    if (!err && !home_is_scratch(handle->content->home))
        err = handle_sync(handle, false);
    if (err && err != -EINVAL)
        return err;
    node_set_seen(handle->node, 0);
    err = bind_renumber(handle->content->binder, handle->node, handle->file);
    return err ? err : file_forget(handle->file, end, &inode);
}

int handle_accept(struct handle *handle)
{
    file_begin_writing(handle->file);
    int err = handle_forget(handle, END_ACCEPTED);
    file_end_access(handle->file);
    return err;
}

static int adopt(struct handle *handle)
{
    struct inode inode;

    file_begin_writing(handle->file);
    int err = handle_look(handle, &inode);
    bool due = !err && file_is_adoptable(handle->file, &inode); /* another may have been first */
    bool had_sums = !file_view(handle->file).knows_nothing;
    if (due)
        err = handle_forget(handle, END_ADOPTED);
    file_end_access(handle->file);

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
