#include "fs/volume/namespace/names.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/path.h"
#include "fs/volume/binding/entries.h"
#include "fs/volume/namespace/operation.h"

/* A larger file is not pinned when unlinked, so that its space is free when unlink() returns. */
#define PIN_MAX_SIZE (1 * MIB)

/* The disk has changed, so it is too late to refuse. */
static int recorded(struct operation *op, int err)
{
    return err ? home_fail(op->namespace->home, err, "cannot record a change to a directory") : 0;
}

/* Were the catalog to forget a damaged file first, a power cut could bring it back as good. */
static int outlast_finding(struct operation *op, const struct end *end)
{
    bool damaged = end->node && end->file && file_view(end->file).condition.finding;

    return damaged ? journal_sync_node(op->namespace->journal, end->dir) : 0;
}

static int drop_file_entry(struct operation *op, const struct end *end, enum transition why)
{
    struct entry entry = entry_make(end->parent, end->name, false, end->id);
    int err = outlast_finding(op, end);

    return err || !end->has_entry ? err : entry_drop(op->namespace->binder, &entry, why);
}

/* Recovery takes a ctime that it does not know for a sign of writing. */
static void note_ctime(struct operation *op, struct file *file, int dir_fd, const char *name)
{
    struct inode inode;

    if (file && !store_stat(op->namespace->store, dir_fd, name, &inode))
        file_note_ctime(file, &inode);
}

/* NFS would keep a pinned file under a hidden name, and refuse to remove its directory. */
static void pin(struct operation *op, struct end *end)
{
    AUTO_FILESYSTEM struct filesystem other = NO_FILESYSTEM;
    const struct filesystem *fs = &op->namespace->store->fs;

    if (node_is_foreign(end->dir))
        fs = filesystem_of(end->at.fd, fs, &other);
    if (end->node && fs->kind != FILESYSTEM_NETWORK)
        end->pin = openat(end->at.fd, end->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
}

/*
 * The kernel may go on using an inode that has lost its name, and an open() may be on its way. So
 * if that was its record's last, the node keeps the record, for there to be sums to check by.
 */
static void unlinked(struct operation *op, struct end *end, bool keep_pin)
{
    bool deleted = end_is_dir(end) || end->inode.st.st_nlink <= 1;

    if (!deleted && end->pin >= 0)
        note_ctime(op, end->file, end->pin, "");
    if (end->file && node_type(end->node) == S_IFREG && end->names <= 1)
        node_keep(end->node, file_hold(end->file));

    keep_pin |= !deleted || (uint64_t)end->inode.st.st_blocks * 512 <= PIN_MAX_SIZE;
    node_unlinked(end->node, keep_pin ? end->pin : -1, deleted);
    if (keep_pin)
        end->pin = -1;
}

/* ---- Making ---- */

/* With no name there is no entry to cover. */
static int plan_unnamed(struct operation *op)
{
    op->to.at = dir_fd_get(op->to.dir);
    return MIN(op->to.at.fd, 0);
}

static int plan_make(struct operation *op)
{
    int err = end_resolve(op, &op->to, MUST_NOT_EXIST);

    return err ? err : end_cover(op, &op->to, NULL);
}

/* Returns a descriptor for a file that is to be opened. */
static int make_on_disk(const struct end *end, const struct making *making)
{
    mode_t permissions = making->mode & ALLPERMS;
    mode_t saved = umask(making->umask);
    int flags = O_RDWR | O_CLOEXEC | (making->no_atime ? O_NOATIME : 0), result;

    caller_enter(making->caller);
    if (!end->name)
        result = openat(end->at.fd, ".", flags | O_TMPFILE, permissions);
    else if (making->handle)
        result = openat(end->at.fd, end->name, flags | O_CREAT | O_EXCL, permissions);
    else if (S_ISDIR(making->mode))
        result = mkdirat(end->at.fd, end->name, permissions);
    else if (S_ISLNK(making->mode))
        result = symlinkat(making->target, end->at.fd, end->name);
    else
        result = mknodat(end->at.fd, end->name, making->mode, making->device);
    caller_leave(making->caller);
    result = sys_result(result);
    umask(saved);
    return result;
}

/* Threads share one umask, until they ask not to. Where that is refused, the lock guards it. */
static bool has_own_umask(void)
{
    static _Thread_local bool has;

    has = has || unshare(CLONE_FS) == 0;
    return has;
}

static int open_made(struct operation *op, int fd)
{
    struct place place = {op->to.name ? op->to.dir : NULL, (char *)op->to.name};
    struct file *file;
    int err = bind_made(op->namespace->binder, op->node, &place, op->inode, &file);

    if (err)
        return err;
    *op->making->handle = handle_of_new(op->namespace->content, op->node, file, fd, op->inode);
    if (!place.dir) { /* it can be linked once it is closed */
        node_keep(op->node, file_hold(file));
        node_unlinked(op->node, fd_reopen(fd, O_PATH), true);
    }
    return 0;
}

static int apply_make(struct operation *op)
{
    struct end *end = &op->to;
    bool opens = op->making->handle;

    if (has_own_umask())
        operation_step_out(op);
    int fd = make_on_disk(end, op->making);
    int unseen = fd < 0 ? 0
                        : store_stat(op->namespace->store, opens ? fd : end->at.fd,
                                     opens ? "" : end->name, op->inode);
    operation_step_in(op);
    if (fd < 0)
        return fd;
    if (end->has_entry)
        journal_include(op->namespace->journal, end->dir);

    int err = recorded(op, drop_file_entry(op, end, END_REPLACED));
    if (!err)
        err = unseen;
    if (!err) {
        op->node = node_enter(end->dir, end->name, op->inode);
        err = op->node ? 0 : -ELOOP;
    }
    if (!err && S_ISDIR(op->inode->st.st_mode)) /* for its number; it can do without a record */
        bind_directory(op->namespace->binder, op->node, &(int64_t){0});
    if (!err && opens)
        err = open_made(op, fd);
    if (err && opens)
        close(fd);
    if (err)
        node_put_if_held(&op->node);
    return err;
}

int names_make(struct namespace *namespace, struct node *dir, const char *name,
               const struct making *making, struct node **node, struct inode *inode)
{
    struct operation op = {name ? plan_make : plan_unnamed, apply_make, .to = {dir, name},
                           .making = making, .inode = inode};
    int err = operation_run(namespace, &op, DEMAND_GROW);

    *node = err ? NULL : op.node;
    return err;
}

/* ---- Linking ---- */

static int plan_link(struct operation *op)
{
    struct end *from = &op->from;
    struct place place = {0};

    from->node = node_get(op->node);
    from->pin = node_open(op->node, O_PATH, &from->inode, &place);

    int err = MIN(from->pin, 0);
    if (!err && node_type(op->node) == S_IFREG)
        err = bind_file(op->namespace->binder, op->node, &place, &from->inode, false, &from->file);
    if (from->pin >= 0 && err == -ENOENT)
        err = 0;
    place_clear(&place);
    from->has_entry = from->file;
    if (!err)
        err = end_resolve(op, &op->to, MUST_NOT_EXIST);
    return err ? err : end_cover(op, &op->to, from);
}

/* If a link passed for another file, a write through one name would get the other blamed. */
static int link_on_disk(struct operation *op)
{
    struct end *from = &op->from, *to = &op->to;
    struct inode inode;

    if (linkat(AT_FDCWD, fd_path(from->pin).text, to->at.fd, to->name, AT_SYMLINK_FOLLOW) < 0)
        return -errno;
    if (op->namespace->store->local ||
        store_stat(op->namespace->store, to->at.fd, to->name, &inode) || node_is(op->node, &inode))
        return 0;

    unlinkat(to->at.fd, to->name, 0);
    log_error("%s: refused a hard link, since this file system gives each name its own inode "
              "number; for mergerfs, mount it with use_ino",
              quoted(home_source(op->namespace->home)));
    return -EPERM;
}

static int apply_link(struct operation *op)
{
    struct end *from = &op->from, *to = &op->to;
    bool was_deleted = node_is_deleted(op->node); /* as one made by O_TMPFILE is */

    node_set_deleted(op->node, false); /* first, for whoever finds the new name */
    int err = link_on_disk(op);
    if (err) {
        node_set_deleted(op->node, was_deleted);
        return err;
    }
    tree_begin_move(op->namespace->tree);
    node_set_name(to->dir, to->name, op->node);
    tree_end_move(op->namespace->tree);
    journal_include(op->namespace->journal, to->dir);
    if (was_deleted) {
        node_relinked(op->node);
        journal_include(op->namespace->journal,
                        op->node); /* a sync may have passed over it while it had no name */
    }

    err = drop_file_entry(op, to, END_REPLACED);
    if (!err && from->file) {
        struct entry entry = entry_make(to->parent, to->name, false, file_id(from->file));
        file_note(from->file, NOTE_LINKED);
        note_ctime(op, from->file, from->pin, "");
        err = entry_add(op->namespace->binder, &entry);
    }
    return err ? recorded(op, err)
               : store_stat(op->namespace->store, to->at.fd, to->name, op->inode);
}

int names_link(struct namespace *namespace, struct node *node, struct node *dir, const char *name,
               struct inode *inode)
{
    struct operation op = {plan_link, apply_link, .to = {dir, name}, .node = node, .inode = inode};

    return operation_run(namespace, &op, DEMAND_GROW);
}

/* ---- Removing ---- */

static int plan_remove(struct operation *op)
{
    int err = end_resolve(op, &op->from, MUST_EXIST);

    return err ? err : end_cover(op, &op->from, NULL);
}

static int apply_remove(struct operation *op)
{
    struct end *end = &op->from;

    operation_step_out(op);
    pin(op, end);
    tree_begin_move(op->namespace->tree);
    int err = sys_result(unlinkat(end->at.fd, end->name, op->is_dir ? AT_REMOVEDIR : 0));
    if (!err) {
        node_set_name(end->dir, end->name, NULL);
        unlinked(op, end, false);
    }
    tree_end_move(op->namespace->tree);
    operation_step_in(op);
    if (err)
        return err;
    if (end->has_entry || op->is_dir)
        journal_include(op->namespace->journal, end->dir);

    err = drop_file_entry(op, end, END_DELETED);
    if (!err && op->is_dir)
        err = entry_drop_at(op->namespace->binder, end->parent, end->name, true, END_DELETED);
    return recorded(op, err);
}

int names_remove(struct namespace *namespace, struct node *dir, const char *name, bool is_dir)
{
    struct operation op = {plan_remove, apply_remove, .from = {dir, name}, .is_dir = is_dir};

    return operation_run(namespace, &op, DEMAND_FREE);
}

/* ---- Renaming ---- */

static int plan_rename(struct operation *op)
{
    struct end *from = &op->from, *to = &op->to;
    int err = end_resolve(op, from, MUST_EXIST);

    if (!err)
        err = end_resolve(op, to, MAY_EXIST);
    if (!err && to->spelled && to->dir == from->dir && !strcmp(to->name, from->name)) {
        end_release(to); /* only its spelling is to change, and nothing is replaced */
        op->flags &= ~RENAME_NOREPLACE;
        err = end_resolve(op, to, MUST_NOT_EXIST);
    }
    if (!err && ((from->has_entry && !from->file) ||
                 (op->flags & RENAME_EXCHANGE && to->has_entry && !to->file)))
        err = -ECATALOG; /* under a new name it would pass for a new file */
    if (!err)
        err = end_cover(op, from, op->flags & RENAME_EXCHANGE ? to : NULL);
    return err ? err : end_cover(op, to, from);
}

static void rename_in_tree(struct operation *op)
{
    struct end *from = &op->from, *to = &op->to;

    node_set_name(from->dir, from->name, NULL);
    node_set_name(to->dir, to->name, from->node);
    if (op->flags & RENAME_EXCHANGE)
        node_set_name(from->dir, from->name, to->node);
    else if (to->node && to->node != from->node)
        unlinked(op, to, true); /* an open() of the old file may be on its way */
}

static int rename_on_disk(struct operation *op)
{
    struct end *from = &op->from, *to = &op->to;
    bool exchange = op->flags & RENAME_EXCHANGE;

    if (!exchange)
        pin(op, to);
    tree_begin_move(op->namespace->tree);
    int err = sys_result(renameat2(from->at.fd, from->name, to->at.fd, to->name, op->flags));
    if (!err)
        rename_in_tree(op);
    tree_end_move(op->namespace->tree);
    if (err)
        return err;

    if (exchange)
        note_ctime(op, to->file, from->at.fd, from->name);
    note_ctime(op, from->file, to->at.fd, to->name);
    journal_include(op->namespace->journal, from->dir);
    journal_include(op->namespace->journal, to->dir);
    return 0;
}

static int rename_in_catalog(struct operation *op, int64_t serial)
{
    struct entry from = entry_make(op->from.parent, op->from.name, end_is_dir(&op->from), 0);
    struct entry to = entry_make(op->to.parent, op->to.name, end_is_dir(&op->to), 0);
    bool exchange = op->flags & RENAME_EXCHANGE;
    int err = exchange ? 0 : outlast_finding(op, &op->to);

    return err ? err : entry_rename(op->namespace->binder, &from, &to, exchange, serial);
}

static int may_hold_durable(struct operation *op, const struct end *end, bool *may)
{
    int64_t id = INT64_MAX;
    int err = end_is_dir(end) ? bind_directory(op->namespace->binder, end->node, &id) : 0;

    *may |= entry_may_hold_durable(op->namespace->binder, id);
    return err;
}

static char *path_of(const struct end *end)
{
    AUTO_FREE char *dir = node_path(end->dir);

    return path_join(dir, end->name);
}

/* Intent, disk and catalog, each durable before the next, so that recovery has two cases only. */
static int move_directory(struct operation *op)
{
    struct namespace *namespace = op->namespace;
    AUTO_FREE char *from = path_of(&op->from);
    AUTO_FREE char *to = path_of(&op->to);
    int64_t serial;
    int err = intent_begin_move(namespace->journal, from, to, op->from.inode.st.st_ino,
                                op->flags & RENAME_EXCHANGE, &serial);

    if (!err)
        err = rename_on_disk(op);
    if (err) {
        recorded(op, catalog_delete_intent(namespace->catalog, serial));
    } else {
        err = journal_sync_node(namespace->journal, op->to.dir);
        if (!err && op->from.dir != op->to.dir &&
            (namespace->store->local || node_is_foreign(op->from.dir)))
            err = journal_sync_node(namespace->journal, op->from.dir);
        err = recorded(op, err ? err : rename_in_catalog(op, serial));
    }
    intent_end_move(namespace->journal);
    catalog_sync(namespace->catalog); /* if this fails, the barrier holds changes back */
    return err;
}

static int apply_rename(struct operation *op)
{
    struct end *from = &op->from, *to = &op->to;
    bool durable = false;

    /* Two hard links to one file: nothing happens. */
    if (to->node && !end_is_dir(from) && node_is(from->node, &to->inode) &&
        from->inode.st.st_nlink > 1)
        return sys_result(renameat2(from->at.fd, from->name, to->at.fd, to->name, op->flags));

    int err = may_hold_durable(op, from, &durable);
    if (!err && op->flags & RENAME_EXCHANGE)
        err = may_hold_durable(op, to, &durable);
    if (err || durable)
        return err ? err : move_directory(op);
    operation_step_out(op);
    err = rename_on_disk(op);
    operation_step_in(op);
    return err ? err : recorded(op, rename_in_catalog(op, 0));
}

int names_rename(struct namespace *namespace, struct node *from_dir, const char *from_name,
                 struct node *to_dir, const char *to_name, unsigned flags)
{
    struct operation op = {plan_rename, apply_rename, .from = {from_dir, from_name},
                           .to = {to_dir, to_name}, .flags = flags};

    return operation_run(namespace, &op, DEMAND_CHANGE);
}
