/*
 * After a crash: makes the catalog agree with the disk wherever intent.h lets them differ.
 *
 * Every step can be done twice, and the intents go only at the end, so a crash here is no worse
 * than the first.
 */
#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "common/path.h"
#include "fs/volume/internal.h"
#include "fs/volume/io/io.h"
#include "fs/volume/record/bind.h"
#include "fs/volume/record/entries.h"

struct recovery {
    struct volume *volume;
    struct catalog *catalog;
    const struct intent_row *intent; /* the one in hand */
    int64_t last_serial;
    bool wide_content; /* some wide intent covers content */
    bool has_orphans;  /* some record has lost its name */
};

typedef int step(struct recovery *r);

static int for_each_intent(struct recovery *r, step *visit)
{
    struct intent_row intent = {0};
    int err;

    r->intent = &intent;
    while (!(err = catalog_next_intent(r->catalog, &intent)) && !(err = visit(r)))
        continue;
    r->intent = NULL;
    free(intent.name);
    free(intent.path);
    return err == -ENOENT ? 0 : err;
}

/* What is absent needs no recovery; what is shut away or damaged will be reported as that. */
static int tolerate(int err)
{
    return err == -ENOENT || err == -ESTALE || err == -EACCES || err == -ECATALOG ? 0 : err;
}

static int survey(struct recovery *r)
{
    r->last_serial = r->intent->serial;
    r->wide_content |= intent_is_wide(r->intent) && r->intent->flags & INTENT_CONTENT;
    return 0;
}

/* ---- 1. A directory that was being renamed ---- */

static int end_of_move(struct recovery *r, const char *path, struct entry *entry)
{
    AUTO_FREE char *dir = xstrdup(path);

    path_trim(dir);
    int err = catalog_find_path(r->catalog, dir, true, entry);
    *entry = entry_make(entry->id, basename(path), false, 0);
    return err;
}

static int finish_move(struct recovery *r)
{
    const struct intent_row *move = r->intent;
    const struct store *store = &r->volume->store;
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
    bool numbers_hold = at_to.birth && move->range.end == r->volume->settings.generation;
    if (exchange || numbers_hold ? !arrived : !from_err)
        return 0;
    if ((err = end_of_move(r, move->name, &from)) || (err = end_of_move(r, move->path, &to)))
        return tolerate(err);
    from.is_dir = S_ISDIR(at_to.st.st_mode);
    to.is_dir = exchange && !from_err && S_ISDIR(at_from.st.st_mode);
    return entry_rename(r->volume, &from, &to, exchange, move->serial);
}

/* ---- 2. Provisional records ---- */

static int drop_if_provisional(struct recovery *r, int64_t id)
{
    struct record record;
    struct entry name = {0};
    int err = catalog_get_record(r->catalog, id, &record);

    ranges_clear(&record.blank);
    if (err || S_ISDIR(record.mode) || record.flags & RECORD_COPIED)
        return tolerate(err);
    while (!(err = catalog_next_name(r->catalog, id, &name)))
        if ((err = entry_drop(r->volume, &name, "recovered")))
            return err;
    return err == -ENOENT ? orphan_delete(r->volume, id) : tolerate(err);
}

static int drop_provisional(struct recovery *r)
{
    int64_t id = r->volume->settings.durable_below - 1;
    int err;

    while (!(err = catalog_next_record(r->catalog, id, &id)))
        if ((err = drop_if_provisional(r, id)))
            return err;
    return tolerate(err);
}

/* ---- Going over the files that the intent in hand covers, by the catalog ---- */

typedef int judge(struct recovery *r, const struct entry *entry, struct file *file);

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

    int err = file_get(r->volume, entry->id, &file);
    if (err)
        return tolerate(err);

    /* Neither a finding nor an outdated hint lets a change go ahead under a wide intent alone. */
    bool exempt = file->finding.state || file->ledger.record.generation != r->intent->range.end;
    if (!intent_is_wide(r->intent) || !exempt)
        err = judging->judge(r, entry, file);
    file_put(file);
    return tolerate(err);
}

static int judge_covered(struct recovery *r, judge *visit)
{
    const struct intent_row *intent = r->intent;
    struct judging judging = {r, visit};
    struct entry entry = {0};
    int err = 0;

    if (intent->kind == INTENT_SUBTREE) {
        err = catalog_walk_below(r->catalog, intent->record, "", judge_entry, &judging);
    } else if (intent->kind == INTENT_DIRECTORY) {
        while (!err && !(err = catalog_next_child(r->catalog, intent->record, &entry)))
            err = judge_entry(&judging, &entry, NULL);
    } else if (intent->kind == INTENT_NAME) {
        entry = entry_make(intent->record, intent->name, false, 0);
        if (!(err = catalog_get_entry(r->catalog, entry.parent, entry.name, false, &entry.id)))
            err = judge_entry(&judging, &entry, NULL);
    }
    return tolerate(err);
}

/* ---- 3. Names that no longer lead to their files ---- */

static bool is_same_file(const struct recovery *r, const struct file *file,
                         const struct inode *inode)
{
    const struct record *record = &file->ledger.record;
    struct stamp stamp = stamp_of(inode);
    bool current = record->generation == r->volume->settings.generation;

    if (current && inode->birth)
        return hint_equal(record->hint, hint_of(inode));
    return stamp.size == record->stamp.size && stamp.mtime == record->stamp.mtime &&
           (stamp.ctime == record->stamp.ctime || !current || file->finding.state);
}

/* The record stays, as an orphan, in case its inode turns up under another name. */
static int detach(struct recovery *r, const struct entry *entry, struct file *file)
{
    struct inode inode;
    int err = entry_stat(r->volume, entry, &inode);

    if (err != -ENOENT && (err || is_same_file(r, file, &inode)))
        return err;
    if ((err = catalog_add_orphan(r->catalog, file->id)))
        return err;
    return catalog_delete_entry(r->catalog, entry->parent, entry->name, false);
}

static int detach_covered(struct recovery *r)
{
    return judge_covered(r, detach);
}

/* ---- 4. Files that have no entry at their names ---- */

static int attach(struct recovery *r, struct node *dir, const char *name);

static int attach_children(struct recovery *r, struct node *dir)
{
    int fd = node_open(dir, O_RDONLY, NULL, NULL);
    DIR *stream = fd < 0 ? NULL : fdopendir(fd);
    int err = stream || fd == -EACCES ? 0 : fd < 0 ? fd : -errno;

    if (!stream) {
        close_if_open(&fd);
        return err;
    }
    for (struct dirent *child; !err && (child = readdir(stream));)
        err = tolerate(attach(r, dir, child->d_name));
    closedir(stream);
    return err;
}

static int attach(struct recovery *r, struct node *dir, const char *name)
{
    AUTO_NODE struct node *node = NULL;
    struct place place = {dir, (char *)name};
    struct inode inode;
    struct file *file;
    int64_t parent, id;
    int err = node_lookup(dir, name, &node, &inode);

    if (!err && node->type == S_IFDIR && r->intent->kind == INTENT_SUBTREE)
        return attach_children(r, node);
    if (err || node->type != S_IFREG || (err = bind_directory(dir, &parent)) ||
        (err = catalog_get_entry(r->catalog, parent, name, false, &id)) != -ENOENT)
        return err;

    /* In a copy, a hard link may have a record that only bind_outdated_links() can find. */
    bool may_have_record = inode.st.st_nlink > 1 && r->volume->settings.generation;

    err = bind_file(node, &place, &inode, BIND_EXISTING, &file);
    if (err == -ENOENT && !intent_is_wide(r->intent) && !may_have_record &&
        !(err = bind_file(node, &place, &inode, BIND_CREATE, &file)))
        file_set_flag(file, RECORD_RECOVERED); /* a replacement; summed when it is first read */
    file_put(file);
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
    if (err == -ENOENT && intent->path)
        err = node_resolve(r->volume, intent->path, &dir, &inode);
    else if (!err)
        err = node_resolve(r->volume, path, &dir, &inode);
    if (!err && dir->type == S_IFDIR)
        err = intent_is_wide(intent) ? attach_children(r, dir) : attach(r, dir, intent->name);
    return tolerate(err);
}

/* ---- 5. Bytes, and timestamps ---- */

static int resum_at(struct recovery *r, const struct entry *name)
{
    struct open_options options = {OPEN_UNCACHED | OPEN_NOATIME | OPEN_ANY_MODE | OPEN_BLINDLY};
    AUTO_NODE struct node *node = NULL;
    AUTO_FREE char *path = NULL;
    struct handle *handle;
    struct inode inode;
    int err = catalog_entry_path(r->catalog, name, &path);

    if (err || (err = node_resolve(r->volume, path, &node, &inode)))
        return err;
    if ((err = node->type == S_IFREG ? handle_open(node, &options, &handle) : -ENOENT))
        return err;
    file_set_flag(handle->file, RECORD_RECOVERED);
    err = resum(handle, r->intent->range, r->intent->flags & INTENT_REPLACES);
    handle_close(handle);
    return err;
}

/* It has been moved or shut away since the crash. Its sums may be wrong, and must not accuse it. */
static int forget_sums(struct recovery *r)
{
    struct file *file;
    int err = file_get(r->volume, r->intent->record, &file);

    if (err)
        return err;
    file_lock(file);
    if (file->finding.state == STATE_OK)
        err = ledger_forget(&file->ledger, file->ledger.record.stamp.size);
    file_unlock(file);
    file_put(file);
    return err;
}

static int resum_record(struct recovery *r)
{
    struct entry name = {0};
    int err;

    while (!(err = catalog_next_name(r->catalog, r->intent->record, &name)))
        if ((err = resum_at(r, &name)) != -ENOENT && err != -EACCES)
            return err;
    return err == -ENOENT && name.id ? forget_sums(r) : err;
}

static int restamp_record(struct recovery *r)
{
    struct entry name = {0};
    struct inode inode;
    struct file *file;
    int err;

    while (!(err = catalog_next_name(r->catalog, r->intent->record, &name)) &&
           (err = entry_stat(r->volume, &name, &inode)) == -ENOENT)
        continue;
    if (err || (err = file_get(r->volume, r->intent->record, &file)))
        return err;
    file_lock(file);
    file_restamp(file, &inode);
    file_unlock(file);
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

static int suspect(struct recovery *r, const struct entry *entry, struct file *file)
{
    const struct stamp *recorded = &file->ledger.record.stamp;
    struct inode inode;

    if (recorded->size > WIDE_FILE_SIZE || file->finding.state)
        return 0;

    int err = entry_stat(r->volume, entry, &inode);
    if (err ||
        (stamp_of(&inode).size == recorded->size && stamp_of(&inode).ctime == recorded->ctime))
        return err;

    struct intent_row exact = {++r->last_serial, INTENT_BYTES, INTENT_WIDE_BORN, file->id,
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
    int err;

    while (!(err = catalog_next_orphan(r->catalog, id, &id)))
        if ((err = orphan_delete(r->volume, id)) && err != -EEXIST)
            break;
    return tolerate(err);
}

static int recover(struct recovery *r)
{
    struct volume *volume = r->volume;
    int64_t orphan;

    /* After `kill -9` the cache holds bytes that the disk does not. */
    int err = volume->home.scratch ? 0 : store_sync(&volume->store);

    if (err || (err = for_each_intent(r, finish_move)) || (err = drop_provisional(r)) ||
        (err = for_each_intent(r, detach_covered)))
        return err;
    r->has_orphans = catalog_next_orphan(r->catalog, 0, &orphan) == 0;
    if ((err = for_each_intent(r, attach_covered)) || (err = for_each_intent(r, recover_exact)) ||
        (err = for_each_intent(r, suspect_covered)) ||
        (err = for_each_intent(r, recover_wide_born)) || (err = volume->failure))
        return err;
    return catalog_clear_intents(r->catalog);
}

int volume_recover(struct volume *volume)
{
    struct recovery r = {volume, volume->catalog};
    int err = for_each_intent(&r, survey);

    busy_mutex_lock(&volume->names);
    bool crashed = r.last_serial || volume->next_record > volume->settings.durable_below;
    if (!err && crashed)
        err = recover(&r);
    if (!err)
        err = delete_orphans(&r);
    pthread_mutex_unlock(&volume->names);

    /* Until this commits, every change waits for it; so a full disk need not stop the mount. */
    if (!err && crashed && volume_checkpoint(volume))
        err = volume->failure;
    return err;
}
