/* What the volume's rules mean for a record. */
#include "fs/volume/record/inside.h"

#define NOT_STORED UINT64_MAX /* for file.marked */

void file_set_action(struct file *file, enum action action)
{
    file->action = action;
}

enum action record_action(const struct file *file)
{
    return action_in_force(record_condition(file), file->action);
}

bool record_adopts(const struct file *file)
{
    return action_adopts(record_action(file), home_settings(file->files->home)->adopt);
}

enum action file_action(struct file *file)
{
    if (file->action == ACTION_PROTECT)
        return ACTION_PROTECT;

    file_lock(file);
    enum action action = record_action(file);
    file_unlock(file);
    return action;
}

bool file_is_ignored(struct file *file)
{
    return file->unrecorded || file_action(file) == ACTION_IGNORE;
}

/* The mark goes when the finding does, so one that is to last without that takes a second flag. */
int file_mark_overwritten(struct file *file, bool anywhere)
{
    struct catalog *catalog = file->files->ledgers.catalog;
    const struct record *record = &file->ledger.record;

    assert(lock_is_held(LOCK_BYTES));
    file_lock(file);
    unsigned before = record->flags;
    record_transit(file, NOTE_OVERWRITTEN);
    if (anywhere || !file->finding.state)
        record_transit(file, NOTE_TOUCHED);

    if (record->flags != before)
        file->marked = NOT_STORED;
    int err = file->marked == NOT_STORED ? record_store(file) : 0;
    file_unlock(file);

    if (!err && file->marked == NOT_STORED)
        file->marked = catalog_ticket(catalog);
    return err ? err : catalog_wait(catalog, file->marked);
}

bool file_is_overwritten(struct file *file)
{
    return file_view(file).condition.flags & RECORD_OVERWRITTEN;
}
