/*
 * Findings: how one opens, grows, shrinks and ends.
 *
 * A finding's ranges hold every byte that is known to be bad, and in a very damaged file some good
 * ones too. They only say where to be careful: whether a segment is right is decided by its sums.
 *
 * A change of kind goes to the catalog at once. A change of ranges waits for the record to be
 * stored, since the row is written whole.
 */
#include "fs/volume/record/inside.h"

/* Keeps a finding's memory bounded. From here on a new range grows out of its neighbour. */
#define FINDING_RANGES_MAX 16384

static bool add_range(struct ranges *bad, struct range range)
{
    if (bad->count >= FINDING_RANGES_MAX && range.start < range.end) {
        const struct range *next = ranges_next(bad, range.start);
        if (!next)
            range.start = bad->items[bad->count - 1].end;
        else
            range.end = MAX(range.end, next->start);
    }
    return ranges_add(bad, range.start, range.end);
}

static int finding_add(struct file *file, enum transition found, struct range range)
{
    struct files *files = file->files;
    struct finding *finding = &file->finding;
    enum state before = finding->state;

    if (home_failure(files->home))
        return 0;
    record_transit(file, found);
    file->finding_dirty |= add_range(&finding->ranges, range);
    if (finding->state == before)
        return 0;
    if (before == STATE_OK) {
        finding->first_seen = realtime_ns() / NS_PER_S;
        finding->last_verified = file->ledger.record.verified;
    }
    file->finding_dirty = true;

    int err = record_store(file);
    files->listener(files->context, file->id, finding);
    return err;
}

/* Moves any finding to the history, with the ranges that it has now. */
static int finding_end(struct file *file, enum transition end, const char *path)
{
    struct ledger *ledger = &file->ledger;
    bool was_expected = ledger->record.flags & RECORD_EXPECTED;

    if (file->finding.state == STATE_OK && !was_expected)
        return 0;

    int err = file->finding_dirty ? record_store(file) : 0;
    if (err || !record_transit(file, end))
        return err;
    ranges_clear(&file->finding.ranges);
    if (was_expected && !(ledger->record.flags & RECORD_EXPECTED))
        err = ledger_forget(ledger, ledger->record.stamp.size); /* the total was the manifest's */
    if (!err)
        err = ledger_flush(ledger);
    if (!err)
        err =
            catalog_close_finding(ledger->shared->catalog, file->id, path, transition_reason(end));
    intent_barrier(file->files->journal);
    return err;
}

int finding_remove(struct file *file, enum transition end, struct range range)
{
    struct ranges *bad = &file->finding.ranges;
    const struct range *next = ranges_next(bad, range.start);

    if (!bad->count ||
        (range.start <= bad->items[0].start && range.end >= bad->items[bad->count - 1].end))
        return finding_end(file, end, NULL);

    bool splits = next && next->start < range.start && next->end > range.end;
    if (!splits || bad->count < FINDING_RANGES_MAX)
        file->finding_dirty |= ranges_remove(bad, range.start, range.end);
    return 0;
}

static int record_differs(struct file *file, const struct inode *inode, struct range range)
{
    uint64_t size = (uint64_t)inode->st.st_size, recorded = file->ledger.record.stamp.size;
    struct evidence evidence = record_evidence(file, inode);
    enum transition found = evidence_judge(&evidence);

    if (home_failure(file->files->home))
        return -EIO;
    if (found == END_ADOPTED)
        return -EEDITED;

    int err = ledger_audit(&file->ledger);
    if (!err && size != recorded)
        err = finding_add(file, found, (struct range){MIN(size, recorded), MAX(size, recorded)});
    if (!err)
        err = finding_add(file, found, range);
    return err ? err : -EDAMAGE;
}

int record_observe(struct file *file, const struct inode *inode)
{
    struct stamp stamp = stamp_of(inode), recorded = file->ledger.record.stamp;
    struct evidence evidence = record_evidence(file, inode);

    if (evidence.condition.flags & RECORD_EXPECTED)
        return -EDAMAGE;
    if (stamp.size != recorded.size)
        return record_differs(file, inode, (struct range){0});

    if (evidence_of_edit(&evidence) && evidence.knows_nothing) {
        record_transit(file, NOTE_UNCHANGED);
        record_take_stamp(file, inode);
    } else if (evidence.same_stamp && stamp.ctime != recorded.ctime) {
        record_take_stamp(file, inode);
    }
    return finding_remove(file, END_RESTORED, (struct range){stamp.size, TO_THE_END});
}

int file_observe(struct file *file, const struct inode *inode)
{
    file_lock(file);
    int err = record_observe(file, inode);
    file_unlock(file);
    return err;
}

int file_differs(struct file *file, const struct inode *inode, struct range range)
{
    file_lock(file);
    int err = record_differs(file, inode, range);
    file_unlock(file);
    return err;
}

int file_found(struct file *file, enum transition found, struct range range)
{
    assert(found == FOUND_UNREADABLE || found == FOUND_MISSING);
    file_lock(file);
    int err = finding_add(file, found, range);
    file_unlock(file);
    return err;
}

int file_is_right(struct file *file, enum transition end, struct range range)
{
    assert(end == END_RESTORED || end == END_REPAIRED);
    file_lock(file);
    int err = finding_remove(file, end, range);
    file_unlock(file);
    return err;
}

int file_lost_name(struct file *file, enum transition end, const char *path)
{
    assert(end >= END_ACCEPTED);
    file_lock(file);
    int err = finding_end(file, end, path);
    file_unlock(file);
    return err;
}

static int start_again(struct file *file, const struct inode *inode)
{
    struct record *record = &file->ledger.record;
    int err = ledger_forget(&file->ledger, (uint64_t)inode->st.st_size);

    file_new_version(file);
    if (err)
        return err;
    record_take_stamp(file, inode);
    record->verified = 0;
    record->resume = 0;
    return 0;
}

int file_forget(struct file *file, enum transition end, const struct inode *inode)
{
    file_lock(file);
    assert(transition_is_allowed(record_condition(file), end));
    file->forgotten = true;

    int err = start_again(file, inode);
    if (!err)
        err = finding_end(file, end, NULL);
    if (!err) {
        record_transit(file, NOTE_UNCHANGED);
        err = record_store(file);
    }
    intent_barrier(file->files->journal);
    file_unlock(file);
    return err;
}

int file_expect(struct file *file, const struct inode *inode, const struct known_sums *total)
{
    file_lock(file);
    int err = home_failure(file->files->home) ? -EIO : start_again(file, inode);
    if (!err) {
        file->ledger.record.total = *total;
        ranges_clear(&file->finding.ranges);
        err = finding_add(file, FOUND_UNEXPECTED, (struct range){0, (uint64_t)inode->st.st_size});
        file->finding_dirty = file->finding.state;
    }
    file_unlock(file);
    return err;
}

struct range file_next_bad(struct file *file, uint64_t offset)
{
    file_lock(file);
    const struct range *next = ranges_next(&file->finding.ranges, offset);
    struct range bad = next ? *next : (struct range){TO_THE_END, TO_THE_END};
    file_unlock(file);
    return bad;
}
