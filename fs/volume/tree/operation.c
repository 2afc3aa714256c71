#include "fs/volume/tree/operation.h"

#include <fcntl.h>

#include "fs/volume/internal.h"

static int bind_link(const struct end *end, const struct place *place)
{
    AUTO_NODE struct node *node = NULL;
    struct file *file = NULL;
    struct inode inode;
    int err = node_lookup(place->dir, place->name, &node, &inode);

    if (!err && node == end->node)
        err = bind_file(node, place, &inode, BIND_EXISTING, &file);
    file_put(file);
    return err;
}

/* A read records one of a file's names. The sums must outlast that one, if another is known. */
static int keep_for_links(const struct end *end)
{
    struct catalog *catalog = end->file->volume->catalog;
    struct place place;
    int64_t names;
    int err;

    for (size_t i = 0; !(err = catalog_count_names(catalog, end->file->id, &names)) && names == 1 &&
                       node_nth_place(end->node, i, &place);
         i++) {
        bind_link(end, &place); /* a name that is out of reach is no reason to refuse */
        place_clear(&place);
    }
    return err;
}

static int look(struct end *end)
{
    struct place place = {end->dir, (char *)end->name};
    int64_t id;
    int err = node_lookup(end->dir, end->name, &end->node, &end->inode);

    if (err)
        return err;
    if (end_is_dir(end))
        return bind_directory(end->node, &id);
    if (end->node->type == S_IFREG)
        err = bind_file(end->node, &place, &end->inode, BIND_EXISTING, &end->file);
    if (end->file && end->inode.st.st_nlink > 1)
        err = keep_for_links(end);
    return err == -ENOENT || err == -ECATALOG ? 0 : err;
}

int end_resolve(struct operation *op, struct end *end, enum presence presence)
{
    if (volume_hides(end->dir, end->name))
        return presence == MUST_EXIST ? -ENOENT : -EPERM;
    end->at = dir_fd_get(end->dir);
    if (end->at.fd < 0)
        return end->at.fd;

    int err = bind_directory(end->dir, &end->parent);
    if (!err && presence != MUST_NOT_EXIST && (err = look(end)) == -ENOENT && presence == MAY_EXIST)
        err = 0;
    if (err)
        return err;

    err = catalog_get_entry(op->volume->catalog, end->parent, end->name, false, &end->id);
    end->has_entry = err != -ENOENT;
    if (end->file && end->file->id == end->id)
        return 0;
    file_put(end->file);
    end->file = NULL;
    if (!err)
        err = file_get(op->volume, end->id, &end->file);
    return err == -ENOENT || err == -ECATALOG ? 0 : err;
}

static void release(struct end *end)
{
    dir_fd_put(&end->at);
    close_if_open(&end->pin);
    file_put(end->file);
    node_put_if_held(&end->node);
    *end = (struct end){end->dir, end->name, .at.fd = -1, .pin = -1};
}

static bool is_durable(const struct end *end)
{
    return end->has_entry && !(end->file && file_is_provisional(end->file));
}

/* Recovery leaves findings alone under a wide intent, so a name that has one needs its own. */
static bool allows_wide(const struct end *end)
{
    return !end->has_entry || (end->file && !file_has_finding(end->file));
}

int end_cover(struct operation *op, const struct end *end, const struct end *arriving)
{
    /* The catalog on disk may still have an entry here, for a file that was moved or accepted. */
    if (end == &op->to)
        intent_heed_barrier(op->volume, &op->ticket);
    if (!is_durable(end) && !(arriving && is_durable(arriving)))
        return 0;

    bool wide = allows_wide(end) && (!arriving || allows_wide(arriving));
    int err =
        intent_cover_name(end->dir, end->parent, end->name, wide ? COVER_WIDE : 0, &op->ticket);
    if (!err && arriving)
        err = intent_cover_stamp(arriving->file, &op->ticket);
    if (!err && end->inode.st.st_nlink > 1)
        err = intent_cover_stamp(end->file, &op->ticket);
    return err;
}

static void release_ends(struct operation *op)
{
    release(&op->from);
    release(&op->to);
}

int operation_run(struct operation *op, struct node *dir, enum demand demand)
{
    struct volume *volume = op->volume = dir->tree->volume;
    struct change change;
    int err = change_begin(volume, demand, &change);

    if (err)
        return err;
    op->from.at.fd = op->from.pin = op->to.at.fd = op->to.pin = -1;
    busy_mutex_lock(&volume->names);
    err = op->plan(op);
    if (!err && !catalog_is_durable(volume->catalog, op->ticket)) {
        /* Others go on meanwhile, and may share the sync. The new plan rarely needs another. */
        pthread_mutex_unlock(&volume->names);
        release_ends(op);
        err = catalog_wait(volume->catalog, op->ticket);
        busy_mutex_lock(&volume->names);
        if (!err && !(err = op->plan(op)))
            err = catalog_wait(volume->catalog, op->ticket);
    }
    if (!err)
        err = op->apply(op);
    pthread_mutex_unlock(&volume->names);
    release_ends(op);
    change_end(&change);
    return err;
}
