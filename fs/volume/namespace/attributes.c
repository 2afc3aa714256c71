/* Mode, owner, times and extended attributes. The record follows, so that rot stays `corrupt`. */
#include <fcntl.h>

#include "fs/volume/namespace/operation.h"

struct request {
    struct namespace *namespace;
    struct node *node;
    int fd;
    attribute_changer *change;
    void *context;
    bool sets_mtime;
    struct inode *after;
};

/* `seen` says whether `after` was filled, which it is even if the change fails. */
static int change_inode(const struct request *request, bool *seen)
{
    node_begin_mode_change(request->node);
    int err = request->change(request->fd, request->context);
    int unseen = store_stat(request->namespace->store, request->fd, "", request->after);
    node_end_mode_change(request->node);

    *seen = !unseen;
    return err ? err : unseen;
}

static int change_recorded(const struct request *request, struct file *file)
{
    struct journal *journal = request->namespace->journal;
    struct inode before;
    bool seen = false;

    file_begin_writing(file);
    struct change change = change_begin(journal);
    int err = store_stat(request->namespace->store, request->fd, "", &before);
    if (!err)
        err =
            content_refuse_in_transit(request->namespace->content, file, request->fd, "", &before);
    if (!err)
        err = file_before_change(file, &before);
    if (!err)
        err = file_await_stamp(file, request->sets_mtime);
    if (!err)
        err = change_inode(request, &seen);
    if (seen) {
        file_after_change(file, request->after);
        node_follow_seen(request->node, &before, request->after);
    }
    journal_include(journal, request->node);
    change_end(change);
    file_end_access(file);
    return err;
}

/* The inode of an alias is its rival's, to which this must not look like an outside edit. */
static int change_alias(const struct request *request)
{
    struct file *rival = NULL;
    int err = bind_alias(request->namespace->binder, request->node, &rival);

    if (!err)
        err = rival ? change_recorded(request, rival) : change_inode(request, &(bool){0});
    file_put(rival);
    return err;
}

int attributes_change(struct namespace *namespace, struct node *node, attribute_changer *change,
                      void *context, bool sets_mtime, struct inode *after)
{
    bool is_file = node_type(node) == S_IFREG && !node_alias(node),
         needs_name = is_file && !node_any_fd(node);
    struct place place = {0};
    struct file *file;
    int err = journal_admit(namespace->journal, DEMAND_CHANGE);
    AUTO_CLOSE int fd =
        err ? err : node_open(node, O_PATH, needs_name ? after : NULL, needs_name ? &place : NULL);

    if (fd < 0)
        return fd;

    struct request request = {namespace, node, fd, change, context, sets_mtime, after};
    if (node_alias(node))
        return change_alias(&request);

    /* A file with no record, or a damaged one, is simply changed. */
    err = is_file ? bind_use(namespace->binder, node, needs_name ? after : NULL,
                             (struct use){&place}, &file)
                  : -ENOENT;
    place_clear(&place);
    if (err == -ENOENT || err == -ECATALOG)
        return change_inode(&request, &(bool){0});
    if (err)
        return err;
    err = change_recorded(&request, file);
    bind_release(namespace->binder, node, file);
    return err;
}
