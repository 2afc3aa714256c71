/*
 * Findings: how one opens, grows, shrinks and ends.
 *
 * A finding's ranges hold every byte that is known to be bad, and in a very damaged file some good
 * ones too. They only say where to be careful: whether a segment is right is decided by its sums.
 *
 * A change of kind goes to the catalog at once. A change of ranges waits for the record to be
 * stored, since the row is written whole.
 */
#include "db/evidence.h"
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

/* What has been seen to be mendable is so no longer, once the sources have been given up. */
bool record_is_mendable(const struct file *file)
{
    const struct home *home = file->files->home;

    return file->ledger.record.flags & RECORD_MENDABLE && home_has_sources(home);
}

static void tell(struct file *file)
{
    struct finding finding = file->finding;

    finding.mendable = record_is_mendable(file);
    file->files->listener(file->files->context, file->id, &finding);
}

void finding_tell(struct file *file)
{
    if (file->ledger.record.flags & RECORD_UNTOLD && !file->menders) {
        tell(file);
        record_transit(file, NOTE_TOLD);
    }
}

void file_tell(struct file *file)
{
    file_lock(file);
    finding_tell(file);
    file_unlock(file);
}

static int finding_add(struct file *file, enum transition found, struct range range)
{
    struct files *files = file->files;
    struct finding *finding = &file->finding;
    enum state before = finding->state;

    if (home_failure(files->home))
        return 0;

    bool was_damaged = state_is_damage(before) || file->ledger.record.flags & RECORD_ROTTEN;
    record_transit(file, found);
    if (!was_damaged && state_is_damage(finding->state))
        incident_found(file);

    bool grew = add_range(&finding->ranges, range);
    bool may_heal =
        home_heal_mode(files->home) != HEAL_NO && condition_may_heal(record_condition(file));
    file->finding_dirty |= grew;
    if (grew && !may_heal)
        record_transit(file, NOTE_UNMENDABLE);
    if (finding->state == before)
        return 0;
    if (before == STATE_OK) {
        finding->first_seen = realtime_ns() / NS_PER_S;
        finding->last_verified = file->ledger.record.verified;
    }
    file->finding_dirty = true;
    record_transit(file, may_heal ? NOTE_UNTOLD : NOTE_TOLD);

    int err = record_store(file);
    if (!may_heal)
        tell(file);
    return err;
}

/* `recorded` is what the record said until now. A rewrite is not over when it ends a finding. */
static struct amendment amendment_for(const struct file *file, enum transition end,
                                      const struct fixity *recorded)
{
    if (end >= END_ACCEPTED && end != END_MERGED)
        return (struct amendment){*recorded};
    return (struct amendment){file->found, end == END_REWRITTEN ? (struct fixity){0} : *recorded};
}

/* Moves any finding to the history, with the ranges that it has now. */
static int finding_end_of(struct file *file, enum transition end, const char *path,
                          const struct fixity *recorded)
{
    struct ledger *ledger = &file->ledger;
    struct catalog *catalog = ledger->shared->catalog;
    bool was_expected = ledger->record.flags & RECORD_EXPECTED;
    struct ending ending = {path, transition_reason(end), end == END_ACCEPTED,
                            amendment_for(file, end, recorded)};
    int err = file->finding_dirty ? record_store(file) : 0;
    if (err || !record_transit(file, end))
        return err;
    if (end == END_HEALED)
        incident_healed(file);
    ranges_clear(&file->finding.ranges);
    file->found = (struct fixity){0};
    if (was_expected && !(ledger->record.flags & RECORD_EXPECTED))
        err = ledger_forget(ledger, ledger->record.stamp.size); /* the total was the manifest's */
    if (!err)
        err = ledger_flush(ledger);
    if (!err) /* the history gets each healing as it happens */
        err = end == END_HEALED ? catalog_drop_finding(catalog, file->id)
                                : catalog_close_finding(catalog, file->id, &ending);
    ledger->changes++; /* it may have stood in the way of parity */
    intent_barrier(file->files->journal);
    return err;
}

/* To accept a file that has no finding is to give up sums that are damaged in the catalog. */
static bool has_something_to_end(const struct file *file, enum transition end)
{
    return file->finding.state || file->ledger.record.flags & RECORD_EXPECTED ||
           end == END_ACCEPTED;
}

static int finding_end(struct file *file, enum transition end, const char *path)
{
    if (!has_something_to_end(file, end))
        return 0;

    struct fixity recorded = record_fixity(file);
    return finding_end_of(file, end, path, &recorded);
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

/*
 * A mending that was cut short has moved the file's times. That accounts for them only as long as
 * nothing is wrong with the file but what was known then.
 */
static void notice_difference(struct file *file, const struct inode *inode, struct range range)
{
    const struct record *record = &file->ledger.record;
    const struct range *known = ranges_next(&file->finding.ranges, range.start);
    bool mending = record->flags & RECORD_MENDING;

    if (mending && known && known->start <= range.start && known->end >= range.end)
        return;
    if (mending && stamp_of(inode).mtime != record->stamp.mtime)
        record_transit(file, NOTE_TOUCHED);
    record_notice(file, inode);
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
    if (record_action(file) == ACTION_IGNORE)
        return -EIGNORED;

    struct range resized = {MIN(size, recorded), MAX(size, recorded)};
    if (range.start < range.end)
        notice_difference(file, inode, range);
    if (size != recorded)
        notice_difference(file, inode, resized);

    int err = ledger_audit(&file->ledger);
    if (!err && size != recorded)
        err = finding_add(file, found, resized);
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

    bool moved = stamp.ctime != recorded.ctime ||
                 far_part(inode->st.st_mtim) != file->ledger.record.far_mtime;
    if ((moved || evidence_of_edit(&evidence)) && evidence.knows_nothing) {
        record_transit(file, NOTE_UNCHANGED);
        record_take_stamp(file, inode);
    } else if (moved && evidence.same_stamp && !(evidence.condition.flags & RECORD_MENDING)) {
        record_notice(file, inode);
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
    bool is_ignored = found == FOUND_UNREADABLE && record_action(file) == ACTION_IGNORE;
    int err = is_ignored ? -EIGNORED : finding_add(file, found, range);
    file_unlock(file);
    return err;
}

int file_is_right(struct file *file, enum transition end, struct range range)
{
    assert(end == END_RESTORED || end == END_REPAIRED || end == END_HEALED);
    file_lock(file);
    bool is_anothers =
        end == END_RESTORED && file->menders && file->ledger.record.flags & RECORD_MENDING;
    int err = is_anothers ? 0 : finding_remove(file, end, range);
    file_unlock(file);
    return err;
}

void file_begin_mending(struct file *file)
{
    file_lock(file);
    file->menders++;
    file_unlock(file);
}

void file_end_mending(struct file *file)
{
    file_lock(file);
    file->menders--;
    finding_tell(file);
    file_unlock(file);
}

int file_count_healers(struct file *file, int step)
{
    return atomic_fetch_add(&file->healers, step) + step;
}

void file_was_found_as(struct file *file, const struct fixity *found)
{
    file_lock(file);
    file->found = *found;
    file_unlock(file);
}

int file_was_partly_repaired(struct file *file, const struct ranges *right,
                             const struct amendment *sums)
{
    struct ending ending = {.reason = transition_reason(END_REPAIRED), .sums = *sums};

    file_lock(file);
    struct finding part = file->finding;
    part.ranges = *right;
    file->found = (struct fixity){0};

    int err = part.state && right->count
                  ? catalog_add_history(file->files->ledgers.catalog, file->id, &part, &ending)
                  : 0;
    file_unlock(file);
    journal_request(file->files->journal);
    return err;
}

int file_was_healed(struct file *file, const struct finding *healed, const struct amendment *sums)
{
    struct files *files = file->files;
    int err = catalog_add_history(files->ledgers.catalog, file->id, healed,
                                  &(struct ending){.sums = *sums});

    journal_request(files->journal);
    files->listener(files->context, file->id, healed);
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

    record_drop_digests(file);
    file_new_version(file);
    if (err)
        return err;
    record_take_stamp(file, inode);
    record->resume = 0;
    return 0;
}

int file_forget(struct file *file, enum transition end, const struct inode *inode)
{
    file_lock(file);
    assert(transition_is_allowed(record_condition(file), end));
    file->forgotten = true;

    struct fixity recorded = record_fixity(file);
    bool ends = has_something_to_end(file, end);
    int err = start_again(file, inode);
    file->ledger.record.verified = 0;
    if (!err && ends)
        err = finding_end_of(file, end, NULL, &recorded);
    record_transit(file, ends ? NOTE_AWAITED : NOTE_UNAWAITED);
    if (!err) {
        record_transit(file, NOTE_UNCHANGED);
        err = record_store(file);
    }
    intent_barrier(file->files->journal);
    file_unlock(file);
    return err;
}

int finding_complete_history(struct file *file)
{
    const struct record *record = &file->ledger.record;

    if (!(record->flags & RECORD_AWAITED) || !record->total.known || file->finding.state)
        return 0;

    struct fixity after = record_fixity(file);
    record_transit(file, NOTE_UNAWAITED);
    return catalog_complete_history(file->files->ledgers.catalog, file->id, &after);
}

int file_expect(struct file *file, enum transition found, const struct inode *inode,
                const struct checksums *expected)
{
    struct record *record = &file->ledger.record;

    assert(found == FOUND_UNEXPECTED || found == FOUND_DISPROVED);
    file_lock(file);
    int err = home_failure(file->files->home) ? -EIO : start_again(file, inode);
    if (!err) {
        record->total = checksums_to_sums(expected);
        checksums_merge(&record->digests, expected, DIGESTS_ALL);
        ranges_clear(&file->finding.ranges);
        err = finding_add(file, found, (struct range){0, (uint64_t)inode->st.st_size});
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
