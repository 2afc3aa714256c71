/*
 * What a record remembers of its inode, and of the passes over it.
 *
 * The recorded mtime is how rot is told from an edit: bytes that differ under the old mtime have
 * rotted. So a new mtime is taken only when it is our own doing, or the sums have matched under it.
 *
 * Some programs put the mtime back after an edit, but none can put back the ctime. A record is
 * *pristine* while every move of that has been our own, and only then is damage surely the disk's.
 */
#include "fs/volume/record/inside.h"

#define READ_BY_ALL (S_IRUSR | S_IRGRP | S_IROTH)

struct condition record_condition(const struct file *file)
{
    return (struct condition){file->ledger.record.flags, file->finding.state};
}

struct evidence record_evidence(const struct file *file, const struct inode *inode)
{
    struct stamp now = stamp_of(inode), recorded = file->ledger.record.stamp;

    return (struct evidence){
        .condition = record_condition(file),
        .same_stamp = now.size == recorded.size && now.mtime == recorded.mtime,
        .same_inode = hint_equal(file->ledger.record.hint, hint_of(inode)),
        .knows_nothing = ledger_knows_nothing(&file->ledger),
        .adopts = record_adopts(file) && !file->adoption_forbidden,
    };
}

bool record_transit(struct file *file, enum transition transition)
{
    struct condition condition = record_condition(file);

    assert(lock_is_held(LOCK_RECORD));
    if (!transition_apply(&condition, transition))
        return false;
    file->ledger.dirty |= condition.flags != file->ledger.record.flags;
    file->ledger.record.flags = condition.flags;
    file->finding.state = condition.finding;
    return true;
}

void file_note(struct file *file, enum transition note)
{
    assert(note < FOUND_CORRUPT);
    file_lock(file);
    record_transit(file, note);
    file_unlock(file);
}

void record_take_stamp(struct file *file, const struct inode *inode)
{
    struct record *record = &file->ledger.record;
    struct stamp stamp = stamp_of(inode);

    record->stamp.mtime = stamp.mtime;
    record->stamp.ctime = stamp.ctime;
    record->far_mtime = far_part(inode->st.st_mtim);
    record->mode = inode->st.st_mode;
    record->uid = inode->st.st_uid;
    record->gid = inode->st.st_gid;
    file->ledger.dirty = true;
}

void record_notice(struct file *file, const struct inode *inode)
{
    if (stamp_of(inode).ctime != file->ledger.record.stamp.ctime)
        record_transit(file, NOTE_HANDLED);
}

void file_notice(struct file *file, const struct inode *inode)
{
    file_lock(file);
    record_notice(file, inode);
    file_unlock(file);
}

int file_before_change(struct file *file, const struct inode *inode)
{
    const struct record *record = &file->ledger.record;
    int err = 0;

    file_lock(file);
    record_notice(file, inode);
    if (stamp_of(inode).mtime != record->stamp.mtime && !(record->flags & RECORD_TOUCHED)) {
        record_transit(file, NOTE_TOUCHED);
        err = record_store(file);
        intent_barrier(file->files->journal);
    }
    file_unlock(file);
    return err;
}

void file_after_change(struct file *file, const struct inode *inode)
{
    file_lock(file);
    if (file->finding.state == STATE_MODIFIED)
        record_transit(file, NOTE_TOUCHED);
    if (inode->st.st_size == 0 &&
        !(file->ledger.record.flags & RECORD_INHERITED && file->ledger.record.stamp.size))
        record_transit(file, NOTE_UNCHANGED);
    record_take_stamp(file, inode);
    file_unlock(file);
}

void file_note_ctime(struct file *file, const struct inode *inode)
{
    file_lock(file);
    file->ledger.record.stamp.ctime = stamp_of(inode).ctime;
    file->ledger.dirty = true;
    file_unlock(file);
}

void file_vouch(struct file *file, const struct inode *inode)
{
    file_lock(file);
    if ((uint64_t)inode->st.st_size == file->ledger.record.stamp.size &&
        record_transit(file, NOTE_UNCHANGED))
        record_take_stamp(file, inode);
    file_unlock(file);
}

bool file_is_in_doubt(struct file *file, const struct inode *inode)
{
    file_lock(file);
    struct evidence evidence = record_evidence(file, inode);
    file_unlock(file);
    return !evidence_allows_learning(&evidence);
}

bool file_is_adoptable(struct file *file, const struct inode *inode)
{
    file_lock(file);
    struct evidence evidence = record_evidence(file, inode);
    file_unlock(file);
    return evidence_judge(&evidence) == END_ADOPTED;
}

void file_forbid_adoption(struct file *file, int step)
{
    file->adoption_forbidden += step;
}

/* A copy that was restored, or moved within a pool, has the owner, mode and stamp of old. */
void file_meet(struct file *file, const struct inode *inode)
{
    const struct record *record = &file->ledger.record;
    const struct stat *st = &inode->st;

    file_lock(file);
    struct evidence evidence = record_evidence(file, inode);
    bool same_readers =
        record->uid == st->st_uid && record->gid == st->st_gid && record->mode == st->st_mode;
    bool was_public = (record->mode & READ_BY_ALL) == READ_BY_ALL;
    if (!(evidence.same_inode && record->hint.birth) && !evidence.knows_nothing &&
        !(same_readers && (evidence.same_stamp || was_public)))
        record_transit(file, NOTE_INHERITED);
    file_unlock(file);
}

bool file_has_inherited(struct file *file)
{
    return file_view(file).condition.flags & RECORD_INHERITED;
}

int file_set_hint(struct file *file, struct hint hint)
{
    struct record *record = &file->ledger.record;
    uint32_t generation = home_settings(file->files->home)->generation;
    int err = 0;

    file_lock(file);
    if (!hint_equal(record->hint, hint) || record->generation != generation) {
        record->hint = hint;
        record->generation = generation;
        file->ledger.stored = false;
        file->ledger.dirty = true;
        err = ledger_flush(&file->ledger);
        intent_barrier(file->files->journal);
    }
    file_unlock(file);
    return err;
}

bool file_begin_pass(struct file *file, struct pass *pass, bool resume, bool resumable,
                     uint64_t *offset)
{
    struct record *record = &file->ledger.record;

    file_lock(file);
    bool first = record->attempted != pass->run;
    if (first) {
        bool goes_on = resume && record->begun && record->resume;
        pass->begun = goes_on ? record->begun : realtime_ns() / NS_PER_US;
        record->attempted = pass->run;
        record->resume = *offset = goes_on ? record->resume : 0;
        record->begun = resumable ? pass->begun : 0;
        file->ledger.dirty = true;
    }
    file_unlock(file);
    return first;
}

void file_advance_pass(struct file *file, const struct pass *pass, uint64_t offset)
{
    struct record *record = &file->ledger.record;

    file_lock(file);
    if (record->attempted == pass->run && record->begun == pass->begun) {
        record->resume = ROUND_DOWN(offset, file->files->ledgers.segment_size);
        file->ledger.dirty = true;
    }
    file_unlock(file);
}

int file_end_pass(struct file *file, const struct pass *pass, bool whole)
{
    struct record *record = &file->ledger.record;

    file_lock(file);
    int err = whole ? ledger_settle(&file->ledger, true) : 0;
    if (!err && whole && record->total.known && record_transit(file, NOTE_VERIFIED))
        record->verified = pass->begun ? pass->begun / US_PER_S : realtime_ns() / NS_PER_S;
    if (!err && whole)
        err = finding_complete_history(file);
    record->resume = 0;
    record->begun = 0;
    file->ledger.dirty = true;
    file_unlock(file);
    return err;
}
