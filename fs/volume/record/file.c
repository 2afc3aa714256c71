/* The table of records in use. */
#include "db/evidence.h"
#include "fs/volume/internal.h"
#include "fs/volume/record/entries.h"

static uint64_t id_hash(int64_t id)
{
    return hash_key(0, &id, sizeof(id));
}

static struct file *file_alloc(struct volume *volume, int64_t id)
{
    struct file *file = xcalloc(1, sizeof(*file));

    *file = (struct file){
        .volume = volume,
        .id = id,
        .refs = 1,
        .io = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .ledger = {&volume->ledgers, .record.id = id},
    };
    return file;
}

static void file_free(struct file *file)
{
    ledger_free(&file->ledger);
    ranges_clear(&file->finding.ranges);
    pthread_rwlock_destroy(&file->io);
    pthread_mutex_destroy(&file->mutex);
    free(file);
}

/* Puts a file in the table, or frees it after an error. */
static int publish(struct file *file, int err, struct file **out)
{
    if (err) {
        file_free(file);
        return err;
    }
    file->copied = file->ledger.record.flags & RECORD_COPIED;
    hash_insert(&file->volume->files, &file->link, id_hash(file->id));
    *out = file;
    return 0;
}

static int load(struct volume *volume, int64_t id, struct file **out)
{
    for (struct hash_link *link = hash_find(&volume->files, id_hash(id)); link;
         link = hash_find_next(link)) {
        struct file *file = container_of(link, struct file, link);
        if (file->id == id) {
            file->refs++;
            *out = file;
            return 0;
        }
    }

    struct file *file = file_alloc(volume, id);
    int err = ledger_load(&file->ledger, &volume->ledgers, id);
    if (file->ledger.record.generation != volume->settings.generation)
        record_forget_scrubs(
            &file->ledger.record); /* they read the files that these are copies of */
    if (!err)
        err = catalog_get_finding(volume->catalog, id, &file->finding);
    return publish(file, err, out);
}

int file_get(struct volume *volume, int64_t id, struct file **out)
{
    busy_mutex_lock(&volume->names);
    int err = load(volume, id, out);
    pthread_mutex_unlock(&volume->names);
    return err;
}

int file_new(struct volume *volume, const struct inode *inode, struct file **out)
{
    busy_mutex_lock(&volume->names);
    struct file *file = file_alloc(volume, volume->next_record++);
    file->ledger.record.hint = hint_of(inode);
    file->ledger.record.generation = volume->settings.generation;
    file_restamp(file, inode);

    int err = catalog_admit(volume->catalog, DEMAND_FREE);
    if (!err)
        err = ledger_forget(&file->ledger, (uint64_t)inode->st.st_size);
    if (!err)
        err = ledger_flush(&file->ledger);
    err = publish(file, err, out);
    pthread_mutex_unlock(&volume->names);
    return err;
}

int file_copy(struct file *file, struct file **out)
{
    struct volume *volume = file->volume;

    busy_mutex_lock(&volume->names);
    struct file *copy = file_alloc(volume, volume->next_record++);
    file_lock(file);
    catalog_lock(volume->catalog);
    copy->finding = file->finding;
    copy->finding.ranges = ranges_copy(&file->finding.ranges);

    int err = ledger_copy(&copy->ledger, &file->ledger);
    copy->ledger.record.hint = (struct hint){0};
    copy->ledger.record.attempted = 0;
    if (!file_is_provisional(file))
        copy->ledger.record.flags |= RECORD_COPIED;
    if (!err)
        err = ledger_flush(&copy->ledger);
    if (!err && copy->finding.state)
        err = catalog_put_finding(volume->catalog, copy->id, &copy->finding);
    if (err)
        catalog_delete_record(volume->catalog, copy->id);
    catalog_unlock(volume->catalog);
    file_unlock(file);
    err = publish(copy, err, out);
    pthread_mutex_unlock(&volume->names);
    return err;
}

static int flush(struct file *file)
{
    pthread_mutex_lock(&file->mutex);
    int err = ledger_flush(&file->ledger);
    pthread_mutex_unlock(&file->mutex);
    return err;
}

void file_put(struct file *file)
{
    if (!file)
        return;

    struct volume *volume = file->volume;
    busy_mutex_lock(&volume->names);
    if (--file->refs == 0) {
        bool deleted = file->orphan && orphan_delete(volume, file->id) == 0;
        int err = deleted ? 0 : flush(file);
        if (err)
            volume_fail(volume, err, "cannot store a file's sums");
        hash_remove(&volume->files, &file->link);
        file_free(file);
    }
    pthread_mutex_unlock(&volume->names);
}

int files_flush(struct volume *volume)
{
    int err = 0;

    busy_mutex_lock(&volume->names);
    for (struct hash_link *link = NULL; !err && (link = hash_walk(&volume->files, link));)
        err = flush(container_of(link, struct file, link));
    if (!err)
        err = volume->failure; /* one that has left the table may have failed to flush */
    pthread_mutex_unlock(&volume->names);
    return err;
}

bool file_is_provisional(const struct file *file)
{
    return file->id >= file->volume->provisional_from && !file->copied;
}

void file_lock(struct file *file)
{
    pthread_mutex_lock(&file->mutex);
}

void file_unlock(struct file *file)
{
    if (file->ledger.dirty)
        checkpoint_request(file->volume);
    pthread_mutex_unlock(&file->mutex);
}

struct record file_record(struct file *file)
{
    file_lock(file);
    struct record record = file->ledger.record;
    file_unlock(file);
    return record;
}

uint64_t file_size(struct file *file)
{
    file_lock(file);
    uint64_t size = file->ledger.record.stamp.size;
    file_unlock(file);
    return size;
}

bool file_has_finding(struct file *file)
{
    file_lock(file);
    bool has = file->finding.state != STATE_OK;
    file_unlock(file);
    return has;
}

struct file_status file_status(struct file *file)
{
    const struct record *record = &file->ledger.record;

    file_lock(file);
    struct file_status status = {
        .state = file->finding.state ? file->finding.state : record_state(record),
        .size = record->stamp.size,
        .summed = record->total.known,
        .expected = record->flags & RECORD_EXPECTED,
        .total = record->total,
        .unfinished = record->begun,
        .changed = record->stamp.ctime / NS_PER_S,
        .verified = record->verified,
        .attempted = record->attempted,
        .finding = file->finding,
    };
    status.finding.ranges = ranges_copy(&file->finding.ranges);
    file_unlock(file);
    return status;
}

void file_set_flag(struct file *file, enum record_flag flag)
{
    file_lock(file);
    file->ledger.dirty |= !(file->ledger.record.flags & flag);
    file->ledger.record.flags |= flag;
    file_unlock(file);
}

void file_restamp(struct file *file, const struct inode *inode)
{
    struct record *record = &file->ledger.record;
    struct stamp stamp = stamp_of(inode);

    record->stamp.mtime = stamp.mtime;
    record->stamp.ctime = stamp.ctime;
    record->mode = inode->st.st_mode;
    record->uid = inode->st.st_uid;
    record->gid = inode->st.st_gid;
    file->ledger.dirty = true;
}

void file_changed(struct file *file, struct node *node, const struct inode *before,
                  const struct inode *after)
{
    uint64_t expected = stamp_digest(before);

    if (stamp_of(before).mtime != file->ledger.record.stamp.mtime)
        file->ledger.record.flags |= RECORD_TOUCHED;
    file_restamp(file, after);
    atomic_compare_exchange_strong(&node->seen, &expected, stamp_digest(after));
}
