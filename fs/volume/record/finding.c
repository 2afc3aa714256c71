#include "fs/volume/record/finding.h"

#include "fs/volume/internal.h"

static char *path_of(struct file *file)
{
    char *path;

    return catalog_record_path(file->volume->catalog, file->id, &path) ? NULL : path;
}

static enum state next_state(const struct file *file, enum state found)
{
    enum state present = file->finding.state;

    if (found == STATE_MISSING)
        return found;
    if (file->ledger.record.flags & RECORD_ROTTEN)
        return STATE_CORRUPT;
    return found == STATE_UNREADABLE && present == STATE_MODIFIED ? present : found;
}

int finding_add(struct file *file, enum state state, uint64_t start, uint64_t end)
{
    struct volume *volume = file->volume;
    struct finding *finding = &file->finding;

    if (volume->failure)
        return 0;
    state = next_state(file, state);

    bool is_news = state != finding->state;
    if (!ranges_add(&finding->ranges, start, end) && !is_news)
        return 0;
    if (finding->state == STATE_OK) {
        finding->first_seen = realtime_ns() / NS_PER_S;
        finding->last_verified = file->ledger.record.verified;
    }
    finding->state = state;
    if (state == STATE_CORRUPT)
        file->ledger.record.flags |= RECORD_ROTTEN;
    file->ledger.dirty = true;

    int err = ledger_flush(&file->ledger);
    if (!err)
        err = catalog_put_finding(volume->catalog, file->id, finding);
    intent_barrier(volume);

    AUTO_FREE char *path = is_news && volume->options.on_finding ? path_of(file) : NULL;
    if (path)
        volume->options.on_finding(volume->options.context, path, finding);
    return err;
}

int finding_close(struct file *file, const char *path, const char *reason)
{
    if (file->finding.state == STATE_OK)
        return 0;

    AUTO_FREE char *found_path = path ? NULL : path_of(file);
    if (!path)
        path = found_path ? found_path : "";
    ranges_clear(&file->finding.ranges);
    file->finding.state = STATE_OK;
    file->ledger.record.flags &= ~(unsigned)RECORD_ROTTEN;
    file->ledger.dirty = true;

    bool was_expected = file->ledger.record.flags & RECORD_EXPECTED;
    file->ledger.record.flags &= ~(unsigned)RECORD_EXPECTED;
    int err = was_expected ? ledger_forget(&file->ledger, file->ledger.record.stamp.size) : 0;
    if (!err)
        err = ledger_flush(&file->ledger);
    if (!err)
        err = catalog_close_finding(file->volume->catalog, file->id, path, reason);
    intent_barrier(file->volume);
    return err;
}

int finding_remove(struct file *file, uint64_t start, uint64_t end, const char *reason)
{
    struct finding *finding = &file->finding;
    bool changed = ranges_remove(&finding->ranges, start, end);

    if (finding->ranges.count == 0)
        return finding_close(file, NULL, reason);
    if (!changed)
        return 0;
    checkpoint_request(file->volume);
    return catalog_put_finding(file->volume->catalog, file->id, finding);
}

static bool is_edited(const struct record *record, const struct inode *inode)
{
    struct stamp stamp = stamp_of(inode);

    return record->flags & RECORD_TOUCHED || stamp.mtime != record->stamp.mtime ||
           stamp.size != record->stamp.size;
}

bool finding_is_adoptable(const struct file *file, const struct inode *inode)
{
    const struct record *record = &file->ledger.record;

    return is_edited(record, inode) &&
           !(record->flags & (RECORD_ROTTEN | RECORD_MENDING | RECORD_EXPECTED)) &&
           ((file->volume->settings.adopt && !file->strict_handles) ||
            ledger_knows_nothing(&file->ledger));
}

int finding_mismatch(struct file *file, const struct inode *inode, uint64_t start, uint64_t end)
{
    const struct record *record = &file->ledger.record;
    struct stamp stamp = stamp_of(inode);

    if (file->volume->failure)
        return -EIO;
    if (finding_is_adoptable(file, inode))
        return -EEDITED;

    int err = ledger_audit(&file->ledger);
    if (!err && stamp.size != record->stamp.size)
        err = finding_add(file, STATE_MODIFIED, MIN(stamp.size, record->stamp.size),
                          MAX(stamp.size, record->stamp.size));
    if (!err)
        err = finding_add(file, is_edited(record, inode) ? STATE_MODIFIED : STATE_CORRUPT, start,
                          end);
    return err ? err : -EDAMAGE;
}

int finding_observe(struct file *file, const struct inode *inode)
{
    struct record *record = &file->ledger.record;
    struct stamp stamp = stamp_of(inode);

    if (record->flags & RECORD_EXPECTED)
        return -EDAMAGE;
    if (stamp.size != record->stamp.size)
        return finding_mismatch(file, inode, 0, 0);

    /* A new mtime is taken only once the content has been seen to match, if it has sums to. */
    if (is_edited(record, inode) && ledger_knows_nothing(&file->ledger)) {
        record->flags &= ~(unsigned)RECORD_TOUCHED;
        file_restamp(file, inode);
    } else if (stamp.ctime != record->stamp.ctime && stamp.mtime == record->stamp.mtime) {
        file_restamp(file, inode);
    }
    return file->finding.state ? finding_remove(file, stamp.size, TO_THE_END, "restored") : 0;
}
