/*
 * After a crash: makes the catalog agree with the disk wherever the journal lets them differ.
 *
 * Every step can be done twice, and the intents go only at the end, so a crash here is no worse
 * than the first. Nothing else is running, so the binder is locked only where its functions ask.
 */
#include <string.h>

#include "common/path.h"
#include "fs/volume/binding/entries.h"
#include "fs/volume/content/reconcile.h"
#include "fs/volume/node/listing.h"
#include "fs/volume/record/segments.h"
#include "fs/volume/upkeep/upkeep.h"

struct recovery {
    const struct upkeep *upkeep;
    struct binder *binder;
    struct catalog *catalog;
    const struct settings *settings;
    const struct intent_row *intent; /* the one in hand */
    int64_t last_serial;
    bool wide_content; /* some wide intent covers content */
    bool has_orphans;  /* some record has lost its name */
};

typedef int step(struct recovery *r);

static int for_each_intent(struct recovery *r, step *visit)
{
    struct intent_row intent = {0};
    int err = 0;

    r->intent = &intent;
    while (!err) {
        err = catalog_next_intent(r->catalog, &intent);
        if (!err)
            err = visit(r);
    }
    r->intent = NULL;
    free(intent.name);
    free(intent.path);
    return err == -ENOENT ? 0 : err;
}

/* What is absent or ignored needs no recovery; what is shut away or damaged will be reported. */
static int tolerate(int err)
{
    return err == -ENOENT || err == -EIGNORED || err == -ESTALE || err == -EACCES ||
                   err == -ECATALOG
               ? 0
               : err;
}

static int survey(struct recovery *r)
{
    r->last_serial = r->intent->serial;
    r->wide_content |= intent_is_wide(r->intent) && r->intent->flags & INTENT_CONTENT;
    return 0;
}

/* ---- 1. A directory that was being renamed ---- */

static int end_of_move(struct recovery *r, const char *path, bool is_dir, struct entry *entry)
{
    AUTO_FREE char *dir = path_parent(path);

    int err = catalog_find_path(r->catalog, dir, true, entry);
    *entry = entry_make(entry->id, basename(path), is_dir, 0);
    return err;
}

static int finish_move(struct recovery *r)
{
    const struct intent_row *move = r->intent;
    const struct store *store = home_store(r->upkeep->home);
    bool exchange = move->flags & INTENT_EXCHANGE;
    struct inode at_from, at_to;
    struct entry from, to;

    if (move->kind != INTENT_MOVE)
        return 0;

    int from_err = store_stat_path(store, move->name, &at_from);
    int err = store_stat_path(store, move->path, &at_to);
    if (err || tolerate(from_err))
        return tolerate(err ? err : from_err);

    bool arrived = at_to.st.st_ino == move->range.start;
    bool numbers_hold = at_to.birth && move->range.end == r->settings->generation;
    if (exchange || numbers_hold ? !arrived : !from_err)
        return 0;
    err = end_of_move(r, move->name, S_ISDIR(at_to.st.st_mode), &from);
    if (!err)
        err = end_of_move(r, move->path, exchange && !from_err && S_ISDIR(at_from.st.st_mode), &to);
    return err ? tolerate(err) : entry_rename(r->binder, &from, &to, exchange, move->serial);
}

/* ---- 2. Provisional records ---- */

static int drop_if_provisional(struct recovery *r, int64_t id)
{
    struct record record;
    struct entry name = {0};
    bool deleted;
    int err = catalog_get_record(r->catalog, id, &record);

    ranges_clear(&record.blank);
    if (err || S_ISDIR(record.mode) || record.flags & RECORD_COPIED)
        return tolerate(err);
    for (;;) {
        err = catalog_next_name(r->catalog, id, &name);
        if (err)
            return err == -ENOENT ? catalog_settle_orphan(r->catalog, id, &deleted) : tolerate(err);
        err = entry_drop(r->binder, &name, END_DROPPED);
        if (err)
            return err;
    }
}

static int drop_provisional(struct recovery *r)
{
    for (int64_t id = r->settings->durable_below - 1;;) {
        int err = catalog_next_record(r->catalog, id, &id);
        if (err)
            return tolerate(err);
        err = drop_if_provisional(r, id);
        if (err)
            return err;
    }
}

/* ---- Going over the files that the intent in hand covers, by the catalog ---- */

typedef int judge(struct recovery *r, const struct entry *entry, const struct file_view *view);

struct judging {
    struct recovery *r;
    judge *judge;
};

static int judge_entry(void *context, const struct entry *entry, const char *path)
{
    const struct judging *judging = context;
    struct recovery *r = judging->r;
    struct file *file;

    (void)path;
    if (entry->is_dir || entry->damaged)
        return 0;

    int err = file_get(r->upkeep->files, entry->id, &file);
    if (err)
        return tolerate(err);

    /* Neither a finding nor an outdated hint lets a change go ahead under a wide intent alone. */
    struct file_view view = file_view(file);
    bool exempt = view.condition.finding || view.record.generation != r->intent->range.end;
    file_put(file);
    return intent_is_wide(r->intent) && exempt ? 0 : tolerate(judging->judge(r, entry, &view));
}

static int judge_covered(struct recovery *r, judge *visit)
{
    const struct intent_row *intent = r->intent;
    struct judging judging = {r, visit};
    struct entry entry = {0};
    int err = 0;

    if (intent->kind == INTENT_SUBTREE)
        err = catalog_walk_below(r->catalog, intent->record, "", judge_entry, &judging);
    while (intent->kind == INTENT_DIRECTORY && !err) {
        err = catalog_next_child(r->catalog, intent->record, &entry);
        if (!err)
            err = judge_entry(&judging, &entry, NULL);
    }
    if (intent->kind == INTENT_NAME) {
        entry = entry_make(intent->record, intent->name, false, 0);
        err = catalog_get_entry(r->catalog, entry.parent, entry.name, false, &entry.id);
        if (!err)
            err = judge_entry(&judging, &entry, NULL);
    }
    return tolerate(err);
}

/* ---- 3. Names that no longer lead to their files ---- */

static bool is_same_file(const struct recovery *r, const struct file_view *view,
                         const struct inode *inode)
{
    const struct record *record = &view->record;
    struct stamp stamp = stamp_of(inode);
    bool current = record->generation == r->settings->generation;

    if (current && inode->birth)
        return hint_equal(record->hint, hint_of(inode));
    return stamp.size == record->stamp.size && stamp.mtime == record->stamp.mtime &&
           (stamp.ctime == record->stamp.ctime || !current || view->condition.finding);
}

/* The record stays, as an orphan, in case its inode turns up under another name. */
static int detach(struct recovery *r, const struct entry *entry, const struct file_view *view)
{
    struct inode inode;
    int err = entry_stat(r->binder, entry, &inode);

    /* A name that was missing already, and still is, shows no sign that the change happened. */
    bool unchanged = err == -ENOENT ? view->condition.finding == STATE_MISSING
                                    : !err && is_same_file(r, view, &inode);
    if (unchanged || (err && err != -ENOENT))
        return err;
    err = catalog_add_orphan(r->catalog, entry->id);
    return err ? err : entry_remove(r->binder, entry);
}

static int detach_covered(struct recovery *r)
{
    return judge_covered(r, detach);
}

/* ---- 4. Files that have no entry at their names ---- */

static int attach_file(struct recovery *r, struct node *node, const struct place *place,
                       const struct inode *inode)
{
    struct file *file = NULL;
    int64_t parent, id;
    int err = bind_directory(r->binder, place->dir, &parent);

    if (err)
        return err;
    err = catalog_get_entry(r->catalog, parent, place->name, false, &id);
    if (err != -ENOENT)
        return err;

    /* In a copy, a hard link may have a record that only bind_match_links() can find. */
    bool may_have_record = inode->st.st_nlink > 1 && r->settings->generation;
    err = bind_file(r->binder, node, place, inode, false, &file);
    if (err == -ENOENT && !intent_is_wide(r->intent) && !may_have_record) {
        err = bind_file(r->binder, node, place, inode, true, &file);
        if (!err)
            file_note(file, NOTE_RECOVERED); /* a replacement; summed when it is first read */
    }
    file_put(file);
    return err;
}

/* `*listing`, if there is one, is that of `dir`. It goes down into a directory of a subtree. */
static int attach(struct recovery *r, struct node *dir, const char *name, struct listing **listing)
{
    AUTO_NODE struct node *node = NULL;
    struct inode inode;
    int err = node_lookup(dir, name, &node, &inode);

    if (err)
        return err;
    if (node_type(node) == S_IFDIR && r->intent->kind == INTENT_SUBTREE)
        return listing_open(node, *listing, listing);
    if (node_type(node) != S_IFREG)
        return 0;

    AUTO_FREE char *spelled = NULL;
    if (node_folds(dir))
        node_spell(dir, name, &spelled);
    binder_lock(r->binder);
    err = attach_file(r, node, &(struct place){dir, spelled ? spelled : (char *)name}, &inode);
    binder_unlock(r->binder);
    return err;
}

static int attach_children(struct recovery *r, struct node *dir)
{
    struct listing *listing = NULL;
    struct child child;
    int err = listing_open(dir, NULL, &listing);

    while (listing) {
        int found = err ? 0 : listing_next(listing, &child);
        if (found > 0) {
            err = tolerate(attach(r, listing_dir(listing), child.name, &listing));
        } else {
            err = err ? err : tolerate(found);
            listing = listing_close(listing);
        }
    }
    return err;
}

static int attach_covered(struct recovery *r)
{
    const struct intent_row *intent = r->intent;
    AUTO_NODE struct node *dir = NULL;
    AUTO_FREE char *path = NULL;
    struct inode inode;

    if (intent->kind != INTENT_NAME && !(intent_is_wide(intent) && r->has_orphans))
        return 0;

    /* The catalog may have got as far as removing the directory, when the disk did not. */
    int err = catalog_record_path(r->catalog, intent->record, &path);
    if (!err || (err == -ENOENT && intent->path))
        err = bind_resolve(r->binder, err ? intent->path : path, &dir, &inode);
    if (!err && node_type(dir) == S_IFDIR)
        err = intent_is_wide(intent) ? attach_children(r, dir) : attach(r, dir, intent->name, NULL);
    return tolerate(err);
}

/* ---- 5. Bytes, and timestamps ---- */

static int resum_open(struct recovery *r, struct handle *handle)
{
    struct file *file = handle_file(handle);
    struct outcome outcome;
    struct inode inode;

    if (r->intent->path)
        outcome_decode(r->intent->path, &outcome);
    file_note(file, NOTE_RECOVERED);
    file_begin_writing(file);
    int err = reconcile(handle, r->intent->range, r->intent->path ? &outcome : NULL, true);
    if (!err)
        err = handle_stat(handle, &inode);
    if (!err) {
        file_notice(file, &inode); /* that may be the change's doing, or a program's since */
        file_after_change(file, &inode);
    }
    file_end_access(file);
    return err;
}

static int resum_at(struct recovery *r, const struct entry *name)
{
    struct open_options options = {OPEN_UNCACHED | OPEN_NOATIME | OPEN_ANY_MODE | OPEN_BLINDLY};
    AUTO_NODE struct node *node = NULL;
    AUTO_FREE char *path = NULL;
    struct handle *handle;
    struct inode inode;
    int err = catalog_entry_path(r->catalog, name, &path);

    if (!err)
        err = bind_resolve(r->binder, path, &node, &inode);
    if (!err)
        err = node_type(node) == S_IFREG ? handle_open(r->upkeep->content, node, &options, &handle)
                                         : -ENOENT;
    if (err)
        return err;
    err = resum_open(r, handle);
    handle_close(handle);
    return err;
}

static int resum_record(struct recovery *r)
{
    struct entry name = {0};
    struct file *file;
    int err;

    for (;;) {
        err = catalog_next_name(r->catalog, r->intent->record, &name);
        if (err)
            break;
        err = resum_at(r, &name);
        if (err != -ENOENT && err != -EACCES)
            return err;
    }
    if (err != -ENOENT || !name.id)
        return err;

    /* It has been moved or shut away since the crash. */
    err = file_get(r->upkeep->files, r->intent->record, &file);
    if (err)
        return err;
    err = file_resum_failed(file);
    file_put(file);
    return err;
}

static int restamp_record(struct recovery *r)
{
    struct entry name = {0};
    struct inode inode;
    struct file *file;
    int err = -ENOENT;

    while (err == -ENOENT) {
        err = catalog_next_name(r->catalog, r->intent->record, &name);
        if (err)
            return err;
        err = entry_stat(r->binder, &name, &inode);
    }
    if (!err)
        err = file_get(r->upkeep->files, r->intent->record, &file);
    if (err)
        return err;
    file_notice(file, &inode);
    file_after_change(file, &inode);
    file_put(file);
    return 0;
}

/* The intents that were waited for. Their files get today's ctime, so the next step passes them. */
static int recover_exact(struct recovery *r)
{
    const struct intent_row *intent = r->intent;

    if (intent->kind != INTENT_BYTES || intent->flags & INTENT_WIDE_BORN)
        return 0;
    return tolerate(intent->range.end ? resum_record(r) : restamp_record(r));
}

/* ---- 6. Small files changed under a wide intent: each gets the exact one that it lost ---- */

static int suspect(struct recovery *r, const struct entry *entry, const struct file_view *view)
{
    struct stamp recorded = view->record.stamp;
    struct inode inode;

    if (recorded.size > WIDE_FILE_SIZE || view->condition.finding)
        return 0;

    int err = entry_stat(r->binder, entry, &inode);
    if (err || (stamp_of(&inode).size == recorded.size && stamp_of(&inode).ctime == recorded.ctime))
        return err;

    struct intent_row exact = {++r->last_serial, INTENT_BYTES, INTENT_WIDE_BORN, entry->id,
                               .range = {0, TO_THE_END}};
    return catalog_put_intent(r->catalog, &exact);
}

/* A file may have been renamed after it was written, so any covered name is looked at. */
static int suspect_covered(struct recovery *r)
{
    return r->wide_content ? judge_covered(r, suspect) : 0;
}

static int recover_wide_born(struct recovery *r)
{
    bool due = r->intent->kind == INTENT_BYTES && r->intent->flags & INTENT_WIDE_BORN;

    return due ? tolerate(resum_record(r)) : 0;
}

/* ---- 7. Records that are left with no name ---- */

static int delete_orphans(struct recovery *r)
{
    int64_t id = 0;
    bool deleted;
    int err = 0;

    while (!err) {
        err = catalog_next_orphan(r->catalog, id, &id);
        if (!err) {
            err = catalog_settle_orphan(r->catalog, id, &deleted);
            journal_request(r->upkeep->journal);
        }
    }
    return tolerate(err);
}

static int take_names_away(struct recovery *r)
{
    int64_t orphan;

    binder_lock(r->binder);
    int err = for_each_intent(r, finish_move);
    if (!err)
        err = drop_provisional(r);
    if (!err)
        err = for_each_intent(r, detach_covered);
    binder_unlock(r->binder);
    r->has_orphans = catalog_next_orphan(r->catalog, 0, &orphan) == 0;
    return err;
}

static int recover(struct recovery *r)
{
    static step *const steps[] = {attach_covered, recover_exact, suspect_covered,
                                  recover_wide_born};
    struct home *home = r->upkeep->home;

    /* After `kill -9` the cache holds bytes that the disk does not. */
    int err = home_is_scratch(home) ? 0 : store_sync(home_store(home));

    if (!err)
        err = take_names_away(r);
    for (size_t i = 0; i < ARRAY_SIZE(steps) && !err; i++)
        err = for_each_intent(r, steps[i]);
    if (!err)
        err = home_failure(home);
    return err ? err : catalog_clear_intents(r->catalog);
}

int upkeep_recover(const struct upkeep *upkeep)
{
    struct recovery r = {upkeep, upkeep->binder, home_catalog(upkeep->home),
                         home_settings(upkeep->home)};
    int err = for_each_intent(&r, survey);
    bool crashed = r.last_serial || journal_next_id(upkeep->journal) > r.settings->durable_below;

    if (!err && crashed)
        err = recover(&r);
    if (!err)
        err = delete_orphans(&r);

    /* Until this commits, every change waits for it; so a full disk need not stop the mount. */
    if (!err && crashed && journal_checkpoint(upkeep->journal))
        err = home_failure(upkeep->home);
    return err;
}
