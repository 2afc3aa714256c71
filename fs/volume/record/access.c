/* Who may touch a file's bytes, and what a writer must have made durable first. */
#include "fs/volume/record/inside.h"

#define MAX_PADDING (64 * MIB)

void file_begin_reading(struct file *file)
{
    shared_lock_read(&file->bytes);
}

void file_begin_writing(struct file *file)
{
    shared_lock_write(&file->bytes);
}

void file_end_access(struct file *file)
{
    shared_lock_drop(&file->bytes);
}

uint64_t file_version(const struct file *file)
{
    assert(lock_is_held(LOCK_BYTES));
    return file->version;
}

void file_new_version(struct file *file)
{
    assert(lock_is_held(LOCK_BYTES));
    file->version++;
}

bool file_was_forgotten(const struct file *file)
{
    return file->forgotten;
}

/*
 * Scattered overwrites would each wait for an intent, so each miss doubles the padding. Recovery
 * takes the disk's word for all of an intent, so a file that is known to be damaged gets none.
 */
int file_cover_bytes(struct file *file, struct node *node, struct byte_cover cover, bool appends)
{
    struct files *files = file->files;
    uint64_t padding = MAX(file->padding, files->ledgers.segment_size), ticket = 0;

    if (file_is_provisional(file))
        return 0;

    file_lock(file);
    bool damaged = file->finding.state;
    int err = file->finding_dirty ? record_store(file) : 0;
    file_unlock(file);

    cover.record = file->id;
    cover.padded = cover.needed;
    cover.may_be_wide &= !damaged;
    if (!damaged && !appends)
        cover.padded = (struct range){ROUND_DOWN(cover.needed.start, padding),
                                      MIN(ROUND_UP(cover.needed.end, padding), TO_THE_END)};
    if (!err)
        err = intent_cover_bytes(files->journal, node, &cover, &ticket);
    if (!err && cover.missed && !appends)
        file->padding = MIN(2 * padding, MAX_PADDING);
    return err ? err : catalog_wait(files->ledgers.catalog, ticket);
}

/* Only where recovery might take a new ctime for a write. */
int file_cover_stamp(struct file *file, uint64_t *ticket)
{
    if (file_is_provisional(file) || !home_store(file->files->home)->trusts_ctime ||
        file_size(file) > WIDE_FILE_SIZE)
        return 0;
    return intent_cover_stamp(file->files->journal, file->id, false, ticket);
}

/* After a crash, an mtime with no intent looks like an edit, and adopting that takes in rot. */
int file_await_stamp(struct file *file, bool sets_mtime)
{
    struct files *files = file->files;
    uint64_t ticket = 0;
    bool adopts = action_adopts(file->action, home_settings(files->home)->adopt);
    int err = sets_mtime && adopts && !file_is_provisional(file)
                  ? intent_cover_stamp(files->journal, file->id, true, &ticket)
                  : file_cover_stamp(file, &ticket);

    return err ? err : catalog_wait(files->ledgers.catalog, ticket);
}

int file_outlast_crash(struct file *file)
{
    if (!intent_is_in_flight(file->files->journal, file->id, file_size(file)))
        return 0;

    int err = file_store(file);
    return err ? err : catalog_sync(file->files->ledgers.catalog);
}
