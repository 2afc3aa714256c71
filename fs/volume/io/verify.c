#include "fs/volume/io/verify.h"

#include "fs/volume/internal.h"
#include "fs/volume/io/io.h"

bool handle_claim(struct handle *handle, int64_t run, bool resume, uint64_t *offset)
{
    struct ledger *ledger = &handle->file->ledger;
    struct record *record = &ledger->record;

    file_lock(handle->file);
    bool first = record->attempted != run;
    if (first) {
        bool goes_on = resume && record->begun && record->resume;
        record->attempted = handle->run = run;
        record->resume = *offset = goes_on ? record->resume : 0;
        handle->begun = goes_on ? record->begun : realtime_ns() / NS_PER_US;

        /* A huge file that is edited daily would otherwise take every night's whole budget. */
        record->begun = handle->adopted ? 0 : handle->begun;
        ledger->dirty = true;
    }
    file_unlock(handle->file);
    return first;
}

/* Whether the record's unfinished pass is still this handle's. Needs file.mutex. */
static bool owns_pass(const struct handle *handle)
{
    const struct record *record = &handle->file->ledger.record;

    return record->attempted == handle->run && record->begun == handle->begun;
}

void handle_advance(struct handle *handle, uint64_t offset)
{
    struct ledger *ledger = &handle->file->ledger;

    file_lock(handle->file);
    if (owns_pass(handle)) {
        ledger->record.resume = ROUND_DOWN(offset, ledger->shared->segment_size);
        ledger->dirty = true;
    }
    file_unlock(handle->file);
}

static void end_pass(struct ledger *ledger)
{
    ledger->record.resume = 0;
    ledger->record.begun = 0;
    ledger->dirty = true;
}

void handle_give_up(struct handle *handle)
{
    file_lock(handle->file);
    end_pass(&handle->file->ledger);
    file_unlock(handle->file);
}

/* Advances `offset` over segments that are holes on the disk, and not data in the record. */
static int pass_hole(struct handle *handle, uint64_t *offset)
{
    struct file *file = handle->file;
    struct ledger *ledger = &file->ledger;
    uint64_t from = *offset / ledger->shared->segment_size, to;
    struct inode inode;
    int err = handle_stat(handle, &inode);

    if (err)
        return err;
    uint64_t disk_size = (uint64_t)inode.st.st_size;
    uint64_t data = next_data_on_disk(handle, *offset, disk_size);

    file_lock(file);
    const struct range *bad = ranges_next(&file->finding.ranges, *offset);
    data = bad ? MIN(data, bad->start) : data;
    err = ledger_next_data(ledger, from, ledger_segments_before(ledger, data), &to);
    if (!err && to > from) {
        if (!(err = ledger_set_zeros(ledger, from, to)))
            err = ledger_settle(ledger, false);
        *offset = to * ledger->shared->segment_size;
    }
    /* What a file has lost to an outside truncation is in its finding already. */
    if (*offset >= disk_size && bad && bad->start <= *offset &&
        bad->end >= ledger->record.stamp.size)
        *offset = TO_THE_END;
    file_unlock(file);
    return err;
}

int handle_next_slice(struct handle *handle, uint64_t offset, struct range *slice)
{
    const struct stat *st = &handle->opened.st;
    int err = 0;

    pthread_rwlock_rdlock(&handle->file->io);
    uint64_t size = file_size(handle->file);
    if (offset < size && (st->st_blocks * 512 < st->st_size || offset >= (uint64_t)st->st_size))
        err = pass_hole(handle, &offset);
    pthread_rwlock_unlock(&handle->file->io);

    offset = MIN(offset, size);
    *slice = (struct range){offset, MIN(offset + HANDLE_MAX_IO, size)};
    return err;
}

uint64_t handle_recorded_data(struct handle *handle, uint64_t offset)
{
    struct ledger *ledger = &handle->file->ledger;
    uint32_t segment_size = ledger->shared->segment_size;
    uint64_t index, size = file_size(handle->file);

    file_lock(handle->file);
    int err = ledger_next_data(ledger, offset / segment_size, ledger_segments(ledger), &index);
    file_unlock(handle->file);
    return err ? offset : MIN(MAX(offset, index * segment_size), size);
}

int handle_verify(struct handle *handle, struct range slice, void *buffer)
{
    uint64_t start = ROUND_DOWN(slice.start, handle->volume->settings.segment_size);
    ssize_t count;
    int tries = 0;
    bool damaged;

    do {
        pthread_rwlock_rdlock(&handle->file->io);
        count = check_segments(handle, start, slice.end - start, buffer, &damaged);
        pthread_rwlock_unlock(&handle->file->io);
    } while (adopt_and_retry(handle, &count, &tries));
    return (int)MIN(count, 0);
}

int handle_verify_range(struct handle *handle, struct range range, slice_visitor *visit,
                        void *context)
{
    uint32_t segment_size = handle->volume->settings.segment_size;
    uint8_t *buffer = pipeline_get_buffer(handle->pipeline);
    struct range slice = {.end = range.start};
    int err = 0;

    while (!err && !(err = handle_next_slice(handle, slice.end, &slice)) &&
           slice.start < (slice.end = MIN(slice.end, range.end))) {
        err = handle_verify(handle, slice, buffer);
        if (!err && visit)
            err = visit(context, slice, buffer + slice.start % segment_size);
    }
    pipeline_put_buffer(handle->pipeline, buffer);
    return err;
}

ssize_t handle_read_unchecked(struct handle *handle, uint64_t offset, size_t length, void *buffer)
{
    pthread_rwlock_rdlock(&handle->file->io);
    ssize_t count = read_uncached(handle, buffer, length, offset);
    pthread_rwlock_unlock(&handle->file->io);
    return count;
}

/* Whether all that was read, in this run or before it, is what the inode holds now. */
static bool stood_still(const struct handle *handle, const struct inode *inode)
{
    bool resumed = handle->begun < handle->run;

    return stamp_digest(inode) == stamp_digest(&handle->opened) &&
           (!resumed || stamp_of(inode).ctime / NS_PER_US < handle->begun);
}

/* A repair was cut short, with all its bytes written. Needs file.mutex. */
static void finish_mending(struct handle *handle, struct inode *inode)
{
    struct volume *volume = handle->volume;

    if (!volume->options.read_only && !volume->home.scratch &&
        !mend_mtime(handle->file, handle->loan.fd) && !handle_stat(handle, inode))
        file_restamp(handle->file, inode);
    handle->file->ledger.record.flags &= ~(unsigned)RECORD_MENDING;
}

int handle_conclude(struct handle *handle)
{
    struct file *file = handle->file;
    struct record *record = &file->ledger.record;
    struct inode inode;
    int err = handle->adopted ? handle_fill(handle, 0, TO_THE_END, SUM_CRC32) : 0;

    if (err)
        return err;
    pthread_rwlock_rdlock(&file->io);
    err = handle_stat(handle, &inode);
    file_lock(file);
    if (!err)
        err = ledger_settle(&file->ledger, true);
    if (!err && file->finding.state == STATE_OK) {
        record->verified = handle->begun ? handle->begun / US_PER_S : realtime_ns() / NS_PER_S;
        record->flags &= ~(unsigned)(RECORD_MOVED | RECORD_RECOVERED);
        if (record->flags & RECORD_MENDING)
            finish_mending(handle, &inode);
        if (stood_still(handle, &inode)) {
            file_restamp(file, &inode);
            record->flags &= ~(unsigned)RECORD_TOUCHED;
        }
    }
    end_pass(&file->ledger);
    file_unlock(file);
    pthread_rwlock_unlock(&file->io);
    return err;
}
