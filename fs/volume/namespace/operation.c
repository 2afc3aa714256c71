#include "fs/volume/namespace/operation.h"

#include <fcntl.h>
#include <stdio.h>

#include "db/rounds.h"
#include "fs/volume/binding/entries.h"
#include "fs/volume/node/listing.h"

/* How often the lock is dropped to wait for the intents. A new plan rarely needs new ones. */
#define UNLOCKED_WAITS 3

/* For a close() to reach the store. It takes microseconds, unless the machine is overloaded. */
#define CLOSE_WAIT (2 * NS_PER_S)
#define CLOSE_POLL_MS 2
#define CLOSE_WAITERS 4 /* the mount must have threads left to serve those closes */

struct namespace *namespace_open(struct home *home, struct tree *tree, struct journal *journal,
                                 struct files *files, struct binder *binder,
                                 struct content *content)
{
    struct namespace *namespace = xcalloc(1, sizeof(*namespace));

    *namespace = (struct namespace){
        home, home_store(home), home_catalog(home), tree, journal, files, binder, content};
    return namespace;
}

void namespace_close(struct namespace *namespace)
{
    free(namespace);
}

/* A name that is out of reach is no reason to refuse another. */
static void bind_link(struct binder *binder, const struct end *end, const struct place *place)
{
    AUTO_NODE struct node *node = NULL;
    struct file *file = NULL;
    struct inode inode;

    if (!bind_lookup_locked(binder, place, &node, &inode) && node == end->node)
        bind_file(binder, node, place, &inode, false, &file);
    file_put(file);
}

/* A read records one of a file's names. The sums must outlast that one, if another is known. */
static int keep_for_links(struct binder *binder, struct end *end)
{
    struct place place;

    for (size_t i = 0;; i++) {
        int err = entry_count(binder, file_id(end->file), &end->names);
        if (err || end->names != 1 || !node_nth_place(end->node, i, &place))
            return err;
        bind_link(binder, end, &place);
        place_clear(&place);
    }
}

static int look(struct binder *binder, struct end *end)
{
    struct place place = {end->dir, (char *)end->name};
    int64_t id;
    int err = bind_lookup_locked(binder, &place, &end->node, &end->inode);

    if (!err && node_folds(end->dir))
        err = node_spell(end->dir, end->name, &end->spelled);
    if (err)
        return err;
    if (end->spelled)
        end->name = place.name = end->spelled;
    if (end_is_dir(end))
        return bind_directory(binder, end->node, &id);
    if (node_type(end->node) == S_IFREG)
        err = bind_file(binder, end->node, &place, &end->inode, false, &end->file);
    if (end->file && end->inode.st.st_nlink > 1)
        err = keep_for_links(binder, end);
    return err == -ENOENT || err == -ECATALOG ? 0 : err;
}

int end_resolve(struct operation *op, struct end *end, enum presence presence)
{
    struct namespace *namespace = op->namespace;

    if (node_hides(end->dir, end->name))
        return presence == MUST_EXIST ? -ENOENT : -EPERM;
    end->at = dir_fd_get(end->dir);

    int err =
        end->at.fd < 0 ? end->at.fd : bind_directory(namespace->binder, end->dir, &end->parent);
    if (err)
        return err;
    err = presence == MUST_NOT_EXIST ? 0 : look(namespace->binder, end);
    if (err && !(err == -ENOENT && presence == MAY_EXIST))
        return err;

    err = catalog_get_entry(namespace->catalog, end->parent, end->name, false, &end->id);
    end->has_entry = err != -ENOENT;
    if (end->file && file_id(end->file) == end->id)
        return 0;
    file_put(end->file);
    end->file = NULL;
    if (!err)
        err = file_get(namespace->files, end->id, &end->file);
    return err == -ENOENT || err == -ECATALOG ? 0 : err;
}

void end_release(struct end *end)
{
    dir_fd_put(&end->at);
    close_if_open(&end->pin);
    file_put(end->file);
    node_put_if_held(&end->node);
    free(end->spelled);
    *end = (struct end){end->dir, end->asked, end->asked, .at.fd = -1, .pin = -1};
}

static bool is_durable(const struct end *end)
{
    return end->has_entry && !(end->file && file_is_provisional(end->file));
}

/* Recovery leaves findings alone under a wide intent, so a name that has one needs its own. */
static bool allows_wide(const struct end *end)
{
    return !end->has_entry || (end->file && !file_view(end->file).condition.finding);
}

static int cover_stamp(struct operation *op, const struct end *end)
{
    if (!end->file || !end->node)
        return 0;

    int err = content_refuse_in_transit(op->namespace->content, end->file,
                                        end->name ? end->at.fd : end->pin,
                                        end->name ? end->name : "", &end->inode);
    if (!err)
        err = file_before_change(end->file, &end->inode);
    return err ? err : file_cover_stamp(end->file, &op->ticket);
}

/* The operation is about to move its ctime, and so to hide any earlier move. */
static void notice(const struct end *end)
{
    if (end && end->file && end->node)
        file_notice(end->file, &end->inode);
}

int end_cover(struct operation *op, const struct end *end, const struct end *arriving)
{
    struct journal *journal = op->namespace->journal;

    notice(end);
    notice(arriving);

    /* The catalog on disk may still have an entry here, for a file that was moved or missing. */
    intent_heed_barrier(journal, &op->ticket);
    if (!is_durable(end) && !(arriving && is_durable(arriving)))
        return 0;

    bool wide = allows_wide(end) && (!arriving || allows_wide(arriving));
    int err = intent_cover_name(journal, end->dir, end->parent, end->name, wide, &op->ticket);
    if (!err && arriving)
        err = cover_stamp(op, arriving);
    if (!err && end->inode.st.st_nlink > 1)
        err = cover_stamp(op, end);
    return err;
}

/* Whether there is nothing at the end, or a file of which this is the only name. */
static bool is_solitary(const struct end *end)
{
    if (end->node && (end_is_dir(end) || end->inode.st.st_nlink != 1 || node_alias(end->node)))
        return false;
    if (!end->has_entry)
        return true;

    /* The record of a file that has left may be claimed by its new name, in any directory. */
    return end->file && end->node && node_type(end->node) == S_IFREG &&
           !(file_view(end->file).condition.flags & RECORD_LINKED);
}

void operation_step_out(struct operation *op)
{
    op->claim = (struct claim){{op->from.dir, op->from.node, op->to.dir, op->to.node}};
    op->claimed = is_solitary(&op->from) && is_solitary(&op->to) &&
                  binder_claim(op->namespace->binder, &op->claim);
}

void operation_step_in(struct operation *op)
{
    if (op->claimed)
        binder_end_claim(op->namespace->binder, &op->claim);
    op->claimed = false;
}

static void release_ends(struct operation *op)
{
    end_release(&op->from);
    end_release(&op->to);
}

/* Removing or renaming a directory concerns all that is below it, so that is done alone. */
static int lock_and_plan(struct operation *op)
{
    struct binder *binder = op->namespace->binder;

    binder_lock_for(binder, &(struct claim){{op->from.dir, op->to.dir, op->node}});

    int err = op->plan(op);
    if (err || !(end_is_dir(&op->from) || end_is_dir(&op->to)) || !binder_has_claims(binder))
        return err;
    binder_unlock(binder);
    release_ends(op);
    binder_lock(binder);
    return op->plan(op);
}

/*
 * What a rename brings out from an ignored name has no record, and must not pass for protected. A
 * file is given one. A directory's files are left for the next round to count.
 */
static void follow_rename(struct operation *op, const struct end *from, const struct end *to)
{
    struct binder *binder = op->namespace->binder;
    bool is_dir = end_is_dir(from);

    if (!bind_uncovers(binder, &(struct place){from->dir, (char *)from->name},
                       &(struct place){to->dir, (char *)to->name}, is_dir))
        return;
    if (is_dir)
        catalog_clear_rounds(op->namespace->catalog);
    else if (!from->file && !op->to_record)
        op->to_record = node_get(from->node);
}

/* Files that are open have other names now. A directory that is removed had none in it. */
static void follow_with_rules(struct operation *op)
{
    if (op->from.node && !op->is_dir)
        bind_apply_rules(op->namespace->binder, op->from.node);
    if (op->to.node)
        bind_apply_rules(op->namespace->binder, op->to.node);

    bool has_links = op->from.node && op->to.dir && (op->node || op->from.inode.st.st_nlink > 1);
    if (has_links && !op->from.file && bind_has_ignored_name(op->namespace->binder, op->from.node))
        op->to_record = node_get(op->from.node);
    if (op->from.node && op->from.dir && op->to.dir && !op->node)
        follow_rename(op, &op->from, &op->to);
    if (op->to.node && op->flags & RENAME_EXCHANGE)
        follow_rename(op, &op->to, &op->from);
}

/* A link's record is made while its ignored name is known, which no scrub would find. */
static void record_link(struct operation *op)
{
    struct open_options options = {OPEN_DAMAGED | OPEN_NOATIME | OPEN_ANY_MODE};
    struct handle *handle;

    if (op->to_record && !handle_open(op->namespace->content, op->to_record, &options, &handle))
        handle_close(handle);
    node_put_if_held(&op->to_record);
}

static int plan_and_apply(struct operation *op)
{
    struct namespace *namespace = op->namespace;
    struct change change = change_begin(namespace->journal);
    int err = lock_and_plan(op);

    for (int waits = 0; !err && !catalog_is_durable(namespace->catalog, op->ticket); waits++) {
        if (waits == UNLOCKED_WAITS) { /* or a stream of barriers could starve it */
            err = catalog_wait(namespace->catalog, op->ticket);
            break;
        }
        binder_unlock(namespace->binder); /* others go on meanwhile, and may share the sync */
        release_ends(op);
        err = catalog_wait(namespace->catalog, op->ticket);
        if (err)
            binder_lock(namespace->binder);
        else
            err = lock_and_plan(op);
    }
    if (!err)
        err = op->apply(op);
    if (!err)
        follow_with_rules(op);
    binder_unlock(namespace->binder);
    release_ends(op);
    change_end(change);
    record_link(op);
    return err;
}

/* 0 if it is empty, -EBUSY if it has only files that were deleted while open, or another error. */
static int check_empty(struct node *dir)
{
    struct listing *listing;
    struct child child;
    int err = listing_open(dir, NULL, &listing), result;

    if (err)
        return err;
    while ((result = listing_next(listing, &child)) > 0 && is_name_of_deleted(child.name))
        err = -EBUSY;
    listing_close(listing);
    return result ? -ENOTEMPTY : err;
}

/*
 * The kernel tells of a close() after that has returned, and so an unlink() can overtake it. NFS
 * and FUSE then keep the file under a hidden name for a moment, though no program has it open.
 */
static bool becomes_empty(struct namespace *namespace, const struct end *end)
{
    AUTO_NODE struct node *dir = NULL;
    struct inode inode;
    int err = node_lookup(end->dir, end->asked, &dir, &inode);

    if (err || node_is_local(dir))
        return false;

    int64_t deadline = ++namespace->close_waiters > CLOSE_WAITERS ? 0 : monotonic_ns() + CLOSE_WAIT;
    while ((err = check_empty(dir)) == -EBUSY && monotonic_ns() < deadline)
        sleep_ms(CLOSE_POLL_MS);
    namespace->close_waiters--;
    return !err;
}

int operation_run(struct namespace *namespace, struct operation *op, enum demand demand)
{
    int err = journal_admit(namespace->journal, demand);

    op->namespace = namespace;
    op->from.asked = op->from.name;
    op->to.asked = op->to.name;
    op->from.at.fd = op->from.pin = op->to.at.fd = op->to.pin = -1;
    if (!err)
        err = plan_and_apply(op);
    if (err == -ENOTEMPTY && becomes_empty(namespace, op->to.dir ? &op->to : &op->from))
        err = plan_and_apply(op);
    if (err != -EUNMATCHED)
        return err;
    err = bind_match_links(namespace->binder);
    return err ? err : plan_and_apply(op);
}
