/* Taking the disk's word for a range: after a crash, or a write that failed part of the way. */
#include "fs/volume/internal.h"
#include "fs/volume/io/io.h"

static int resize(struct file *file, uint64_t size)
{
    struct ledger *ledger = &file->ledger;
    int err = 0;

    if (size < ledger->record.stamp.size)
        err = ledger_shrink(ledger, ROUND_DOWN(size, ledger->shared->segment_size), NULL);
    if (!err && size > ledger->record.stamp.size)
        err = ledger_grow(ledger, size);
    return err ? err : finding_remove(file, size, TO_THE_END, "rewritten");
}

/* Segments that cannot be read become unknown. */
static int resum_data(struct handle *handle, uint64_t start, uint64_t end, uint8_t *buffer)
{
    const struct settings *settings = &handle->volume->settings;
    size_t length = end - start, count = DIV_ROUND_UP(length, settings->segment_size);
    bool readable = read_uncached(handle, buffer, length, start) == (ssize_t)length;
    struct span spans[HANDLE_MAX_IO / SEGMENT_SIZE_MIN];
    int err = 0;

    for (size_t i = 0, at = 0; i < count; i++, at += settings->segment_size)
        spans[i] = (struct span){buffer + at, MIN(settings->segment_size, length - at)};
    pipeline_run(handle->pipeline, settings->sums, spans, readable ? count : 0);

    file_lock(handle->file);
    for (size_t i = 0; i < count && !err; i++)
        err = ledger_set(&handle->file->ledger, start / settings->segment_size + i,
                         &(struct known_sums){readable ? settings->sums : 0, spans[i].sums});
    file_unlock(handle->file);
    return err;
}

/* Both ends are those of segments. */
static int resum_run(struct handle *handle, uint64_t start, uint64_t end, uint64_t disk_size)
{
    uint32_t segment_size = handle->volume->settings.segment_size;
    uint8_t *buffer = pipeline_get_buffer(handle->pipeline);
    int err = 0;

    for (uint64_t next; start < end && !err; start = next) {
        uint64_t data = next_data_on_disk(handle, start, disk_size);
        next = data >= end ? end : ROUND_DOWN(data, segment_size);
        if (next > start) {
            file_lock(handle->file);
            err = ledger_set_zeros(&handle->file->ledger, start / segment_size,
                                   DIV_ROUND_UP(next, segment_size));
            file_unlock(handle->file);
        } else {
            next = MIN(start + HANDLE_MAX_IO, end);
            err = resum_data(handle, start, next, buffer);
        }
    }
    pipeline_put_buffer(handle->pipeline, buffer);
    return err;
}

int resum(struct handle *handle, struct range range, bool replace)
{
    struct file *file = handle->file;
    uint32_t segment_size = handle->volume->settings.segment_size;
    struct inode inode;
    int err = handle_stat(handle, &inode);

    if (err)
        return err;
    uint64_t disk_size = (uint64_t)inode.st.st_size;
    uint64_t start = ROUND_DOWN(range.start, segment_size);

    file_lock(file);
    file->ledger.record.total = (struct known_sums){0};
    if (range.end == TO_THE_END && disk_size >= start)
        err = resize(file, disk_size);
    uint64_t size = file->ledger.record.stamp.size;
    uint64_t end = size <= disk_size ? size : ROUND_DOWN(disk_size, segment_size);
    if (range.end < end)
        end = MIN(end, ROUND_UP(range.end, segment_size));
    if (!err && replace)
        err = finding_remove(file, start, end, "rewritten");
    struct ranges spared = ranges_copy(&file->finding.ranges);
    file_unlock(file);

    while (start < end && !err) {
        const struct range *bad = ranges_next(&spared, start);
        uint64_t stop = bad && bad->start < end ? ROUND_DOWN(bad->start, segment_size) : end;
        err = resum_run(handle, start, stop, disk_size);
        start = bad ? ROUND_UP(bad->end, segment_size) : end;
    }
    ranges_clear(&spared);

    file_lock(file);
    file_restamp(file, &inode);
    err = err ? err : ledger_settle(&file->ledger, true);
    file_unlock(file);
    return err;
}
