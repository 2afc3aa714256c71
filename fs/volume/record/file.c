/* The table of records in use, and what can be asked of one without changing its state. */
#include "db/evidence.h"
#include "db/parity.h"
#include "fs/volume/record/inside.h"

struct files *files_open(struct home *home, struct journal *journal, file_listener *listener,
                         void *context)
{
    struct files *files = xcalloc(1, sizeof(*files));

    *files = (struct files){home, journal, .listener = listener, .context = context,
                            .lock = LOCK_INIT(LOCK_FILES)};
    ledgers_init(&files->ledgers, home_catalog(home), home_settings(home));
    return files;
}

void files_close(struct files *files)
{
    assert(files->table.count == 0);
    hash_free(&files->table);
    free(files);
}

static uint64_t id_hash(int64_t id)
{
    return hash_key(0, &id, sizeof(id));
}

static struct file *file_alloc(struct files *files, int64_t id)
{
    struct file *file = xcalloc(1, sizeof(*file));

    *file = (struct file){
        files,
        id,
        .refs = 1,
        .bytes = SHARED_LOCK_INIT(LOCK_BYTES),
        .lock = LOCK_INIT(LOCK_RECORD),
        .ledger = {&files->ledgers, home_settings(files->home)->sums, .record.id = id}};
    return file;
}

static void file_free(struct file *file)
{
    stream_close(file->stream);
    ledger_free(&file->ledger);
    ranges_clear(&file->finding.ranges);
    pthread_rwlock_destroy(&file->bytes.rwlock);
    pthread_mutex_destroy(&file->lock.mutex);
    free(file);
}

/* With files.lock held. Puts a file in the table, or frees it after an error. */
static int enter(struct file *file, int err, struct file **out)
{
    if (err) {
        file_free(file);
        return err;
    }
    file->copied = file->ledger.record.flags & RECORD_COPIED;
    hash_insert(&file->files->table, &file->link, id_hash(file->id));
    *out = file;
    return 0;
}

static int get_locked(struct files *files, int64_t id, struct file **out)
{
    for (struct hash_link *link = hash_find(&files->table, id_hash(id)); link;
         link = hash_find_next(link)) {
        struct file *file = container_of(link, struct file, link);
        if (file->id == id) {
            file->refs++;
            *out = file;
            return 0;
        }
    }

    struct file *file = file_alloc(files, id);
    int err = ledger_load(&file->ledger, id);
    if (file->ledger.record.generation != home_settings(files->home)->generation)
        record_forget_scrubs(&file->ledger.record); /* they read the original, not this copy */
    if (!err)
        err = catalog_get_finding(files->ledgers.catalog, id, &file->finding);
    return enter(file, err, out);
}

int file_get(struct files *files, int64_t id, struct file **out)
{
    lock_take(&files->lock);
    int err = get_locked(files, id, out);
    lock_drop(&files->lock);
    return err;
}

static int begin_record(struct file *file, const struct inode *inode)
{
    struct files *files = file->files;
    struct record *record = &file->ledger.record;
    int err = catalog_admit(files->ledgers.catalog, DEMAND_FREE);

    if (err)
        return err;
    lock_take(&file->lock);
    record->id = file->id = journal_new_id(files->journal);
    record->hint = hint_of(inode);
    record->generation = home_settings(files->home)->generation;
    record->recorded = realtime_ns() / NS_PER_S;
    record_take_stamp(file, inode);
    record_transit(file, NOTE_UNCHANGED);
    record_transit(file, NOTE_UNWRITTEN);
    err = ledger_forget(&file->ledger, (uint64_t)inode->st.st_size);
    if (!err)
        err = ledger_flush(&file->ledger);
    lock_drop(&file->lock);
    return err;
}

int file_new(struct files *files, const struct inode *inode, struct file **out)
{
    struct file *file = file_alloc(files, 0);
    int err = begin_record(file, inode);

    lock_take(&files->lock);
    err = enter(file, err, out);
    lock_drop(&files->lock);
    return err;
}

struct file *file_without_record(struct files *files)
{
    struct file *file = file_alloc(files, 0);

    file->unrecorded = true;
    file->action = ACTION_IGNORE;
    return file;
}

int file_give_record(struct file *file, const struct inode *inode)
{
    int err = begin_record(file, inode);

    assert(file->unrecorded && lock_is_held(LOCK_BYTES));
    if (err)
        return err;
    lock_take(&file->files->lock);
    enter(file, 0, &file);
    file->unrecorded = false;
    lock_drop(&file->files->lock);
    return 0;
}

bool file_has_record(const struct file *file)
{
    return !file->unrecorded;
}

static int copy_rows(struct file *copy, struct file *file)
{
    struct catalog *catalog = file->files->ledgers.catalog;

    copy->found = file->found;
    copy->finding = file->finding;
    copy->finding.ranges = ranges_copy(&file->finding.ranges);

    catalog_lock(catalog);
    int err = ledger_copy(&copy->ledger, &file->ledger);
    copy->ledger.record.hint = (struct hint){0};
    copy->ledger.record.attempted = 0;
    if (!copy->ledger.record.origin)
        copy->ledger.record.origin = file->id;
    if (!file_is_provisional(file))
        record_transit(copy, NOTE_COPIED);
    if (!err)
        err = ledger_flush(&copy->ledger);
    if (!err && copy->finding.state)
        err = catalog_put_finding(catalog, copy->id, &copy->finding);
    if (err)
        catalog_delete_record(catalog, copy->id);
    catalog_unlock(catalog);
    return err;
}

int file_copy(struct file *file, struct file **out)
{
    struct files *files = file->files;
    struct file *copy = file_alloc(files, journal_new_id(files->journal));

    file_lock(file);
    int err = copy_rows(copy, file);
    file_unlock(file);

    lock_take(&files->lock);
    err = enter(copy, err, out);
    lock_drop(&files->lock);
    return err;
}

struct file *file_hold(struct file *file)
{
    lock_take(&file->files->lock);
    file->refs++;
    lock_drop(&file->files->lock);
    return file;
}

int file_orphan(struct file *file)
{
    file->orphan = true;
    return catalog_add_orphan(file->files->ledgers.catalog, file->id);
}

/* Whether that leaves nothing to store. If it fails, the next owner will see to it. */
static bool settle_orphan(struct file *file)
{
    struct catalog *catalog = file->files->ledgers.catalog;
    bool done =
        !file->ledger.dirty && file->changes_stored == file->ledger.changes && !file->finding.state;

    if (done)
        catalog_discard_orphan(catalog, &file->ledger.record);
    else
        catalog_settle_orphan(catalog, file->id, &done);
    journal_request(file->files->journal);
    return done;
}

/* Under files.lock, so that nobody loads the record before the catalog has it as it is. */
static void leave(struct file *file)
{
    struct files *files = file->files;
    bool done = file->orphan && settle_orphan(file);

    if (!done && file->ledger.record.flags & RECORD_UNTOLD)
        file_tell(file);

    int err = done ? 0 : file_store(file);
    if (err)
        home_fail(files->home, err, "cannot store a file's sums");
    hash_remove(&files->table, &file->link);
    file_free(file);
}

void file_put(struct file *file)
{
    if (!file)
        return;

    struct files *files = file->files;
    lock_take(&files->lock);
    if (--file->refs == 0)
        (file->unrecorded ? file_free : leave)(file);
    lock_drop(&files->lock);
}

/* Parity is not worth a failure. A scrub finds any file whose turn was lost. */
static void store_due(struct file *file)
{
    struct files *files = file->files;

    if (file->changes_stored != file->ledger.changes && home_parity(files->home) &&
        !catalog_put_due(files->ledgers.catalog, file->id, realtime_ns()))
        journal_request(files->journal);
    file->changes_stored = file->ledger.changes;
}

uint64_t file_changes(struct file *file)
{
    file_lock(file);
    uint64_t changes = file->ledger.changes;
    file_unlock(file);
    return changes;
}

void file_was_tended(struct file *file, uint64_t changes)
{
    file_lock(file);
    if (file->ledger.changes == changes) {
        file->changes_stored = changes;
        catalog_delete_due(file->files->ledgers.catalog, file->id);
        journal_request(file->files->journal);
    }
    file_unlock(file);
}

void file_make_due(struct file *file)
{
    catalog_put_due(file->files->ledgers.catalog, file->id, 0);
    journal_request(file->files->journal);
}

int record_store(struct file *file)
{
    store_due(file);

    int err = ledger_flush(&file->ledger);
    if (err || !file->finding_dirty)
        return err;
    err = catalog_put_finding(file->files->ledgers.catalog, file->id, &file->finding);
    file->finding_dirty = err;
    intent_barrier(file->files->journal); /* recovery goes by the ranges */
    return err;
}

int file_store(struct file *file)
{
    file_lock(file);
    int err = record_store(file);
    file_unlock(file);
    return err;
}

/* The table is not held meanwhile, since a large record can keep its own lock for a while. */
int files_flush(struct files *files)
{
    size_t count = 0;
    int err = 0;

    lock_take(&files->lock);
    AUTO_FREE struct file **all = xcalloc(files->table.count + 1, sizeof(void *));
    for (struct hash_link *link = NULL; (link = hash_walk(&files->table, link));) {
        all[count] = container_of(link, struct file, link);
        all[count++]->refs++;
    }
    lock_drop(&files->lock);

    for (size_t i = 0; i < count; i++) {
        err = err ? err : file_store(all[i]);
        file_put(all[i]);
    }
    return err ? err : home_failure(files->home); /* one that has left may have failed to store */
}

int stored_record_audit(struct catalog *catalog, int64_t id)
{
    struct ledgers ledgers = {catalog};
    struct finding finding = {0};
    struct ledger ledger = {&ledgers};
    int err = ledger_load(&ledger, id);

    if (!err)
        err = ledger_audit(&ledger);
    if (!err)
        err = catalog_get_finding(catalog, id, &finding);
    ranges_clear(&finding.ranges);
    ledger_free(&ledger);
    return err;
}

void file_lock(struct file *file)
{
    lock_take(&file->lock);
}

void file_unlock(struct file *file)
{
    if (file->ledger.dirty || file->finding_dirty)
        journal_request(file->files->journal);
    lock_drop(&file->lock);
}

int64_t file_id(const struct file *file)
{
    return file->id;
}

sum_set file_sums(const struct file *file)
{
    return file->ledger.sums;
}

uint64_t file_size(struct file *file)
{
    file_lock(file);
    uint64_t size = file->ledger.record.stamp.size;
    file_unlock(file);
    return size;
}

bool file_is_provisional(const struct file *file)
{
    return file->id >= journal_provisional_from(file->files->journal) && !file->copied;
}

struct file_view file_view(struct file *file)
{
    file_lock(file);
    struct file_view view = {file->ledger.record, record_condition(file),
                             ledger_knows_nothing(&file->ledger)};
    file_unlock(file);
    view.record.blank = (struct ranges){0};
    return view;
}

struct file_status file_status(struct file *file)
{
    const struct record *record = &file->ledger.record;

    file_lock(file);
    record_catch_up(file);
    struct file_status status = {
        .state = file->finding.state ? file->finding.state : record_state(record),
        .sound_state = record_state(record),
        .size = record->stamp.size,
        .changed = record->stamp.ctime / NS_PER_S,
        .mtime = record->stamp.mtime,
        .hint = record->hint,
        .touched = record->flags & RECORD_TOUCHED,
        .pristine = record->flags & RECORD_PRISTINE,
        .summed = record->total.known || record->digests.known,
        .unfinished = record->begun,
        .expected = record->flags & RECORD_EXPECTED,
        .sums = record_checksums(record),
        .recorded = record->recorded,
        .verified = record->verified,
        .attempted = record->attempted,
        .finding = file->finding,
    };
    status.finding.ranges = ranges_copy(&file->finding.ranges);
    status.finding.mendable = record_is_mendable(file);
    file_unlock(file);
    return status;
}
