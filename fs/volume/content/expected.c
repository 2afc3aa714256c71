#include "fs/volume/content/expected.h"

#include <fcntl.h>
#include <unistd.h>

#include "fs/volume/content/inside.h"
#include "fs/volume/store/cache.h"

/* Sums the hole at `*size`, if there is one, without reading it. */
static void skip_hole(int fd, struct known_sums *sums, uint64_t *size)
{
    off_t data = lseek(fd, (off_t)*size, SEEK_DATA);

    if (data < 0 && errno == ENXIO)
        data = lseek(fd, 0, SEEK_END);
    if (data > (off_t)*size) {
        known_extend(sums, (uint64_t)data - *size);
        *size = (uint64_t)data;
    }
}

int sum_unrecorded(int fd, struct pipeline *pipeline, const struct cancel *cancel,
                   struct known_sums *sums, uint64_t *size)
{
    void *buffer = pipeline_get_buffer(pipeline);
    ssize_t count;

    sums->sums = (struct sums){0};
    *size = 0;
    do {
        skip_hole(fd, sums, size);
        count = cancel_check(cancel) ? -ECANCELED : pread_full(fd, buffer, HANDLE_MAX_IO, *size);
        struct span span = {buffer, (size_t)MAX(count, 0)};
        pipeline_run(pipeline, sums->known, &span, 1);
        known_append(sums, &(struct known_sums){sums->known, span.sums}, span.size);
        *size += span.size;
    } while (count == HANDLE_MAX_IO);
    pipeline_put_buffer(pipeline, buffer);
    return (int)MIN(count, 0);
}

int handle_total(struct handle *handle, const struct cancel *cancel, struct known_sums *total)
{
    bool known = file_view(handle->file).record.total.known;
    int err = known ? 0 : handle_fill(handle, (struct range){0, TO_THE_END}, SUM_CRC32, cancel);

    *total = file_view(handle->file).record.total;
    total->known &= SUMS_CRC;
    return err || total->known ? err : -EDAMAGE;
}

/* 1 if the disk has the expected sum, by a reading that leaves the record alone. */
static int file_agrees(const struct store *store, struct pipeline *pipeline, int any_fd,
                       const struct known_sums *expected, const struct cancel *cancel)
{
    AUTO_CLOSE int fd = fd_reopen_quietly(any_fd, O_RDONLY); /* without O_DIRECT */
    struct known_sums actual = {expected->known};
    uint64_t size;

    if (fd < 0)
        return fd;
    cache_evict(store, fd);

    int err = sum_unrecorded(fd, pipeline, cancel, &actual, &size);
    return err ? err : !known_differ(&actual, expected);
}

static int disk_agrees(struct handle *handle, const struct known_sums *expected,
                       const struct cancel *cancel)
{
    return file_agrees(handle->backing.store, handle->pipeline, handle->backing.fd, expected,
                       cancel);
}

/* Holds the file to `expected`, or with NULL forgets its sums. -ECHANGED unless it is as opened. */
static int settle(struct handle *handle, const struct known_sums *expected, enum transition end)
{
    struct inode inode;

    file_begin_writing(handle->file);
    int err = handle_stat(handle, &inode);
    if (!err && !stamp_equal(stamp_of(&inode), stamp_of(&handle->opened)))
        err = -ECHANGED;
    if (!err)
        err = expected ? file_expect(handle->file, &inode, expected) : handle_forget(handle, end);
    node_set_seen(handle->node, 0);
    file_end_access(handle->file);
    return err;
}

int handle_expect(struct handle *handle, const struct known_sums *expected,
                  const struct cancel *cancel)
{
    struct known_sums total;
    int result = handle_total(handle, cancel, &total);

    if (!result && !known_differ(&total, expected))
        return 0;
    if (!result)
        result = disk_agrees(handle, expected, cancel);
    if (!result)
        return settle(handle, expected, END_RESTORED);

    /* Sums that were never compared must not pass for a record at the next import. */
    if (!file_view(handle->file).condition.finding)
        settle(handle, NULL, END_RESTORED);
    return result < 0 ? result : -ECHANGED;
}

int expected_recheck(struct handle *handle, const struct cancel *cancel)
{
    struct record record = file_view(handle->file).record;

    if (!(record.flags & RECORD_EXPECTED))
        return 0;

    /* A scrub always reads it. Others do only if something has happened to it. */
    int err = handle_stat(handle, &handle->opened);
    if (err ||
        (!(handle->flags & OPEN_UNCACHED) && stamp_equal(stamp_of(&handle->opened), record.stamp)))
        return err;

    int agrees = disk_agrees(handle, &record.total, cancel);
    err = agrees < 0 ? agrees : settle(handle, agrees ? NULL : &record.total, END_RESTORED);
    if (!err && agrees) /* not to be cancelled: until it ends, nothing holds the file to that sum */
        err = handle_expect(handle, &record.total, NULL);
    return err == -ECHANGED ? 0 : err;
}

int expected_seal_draft(struct content *content, struct file *file, int fd,
                        const struct cancel *cancel)
{
    struct record record = file_view(file).record;
    int result = record.flags & RECORD_EXPECTED ? mend_mtime(file, fd) : -ESTALE;

    if (!result)
        result = sys_result(fsync(fd));
    if (!result)
        result =
            file_agrees(home_store(content->home), content->pipeline, fd, &record.total, cancel);
    return result < 0 ? result : result ? 0 : -EDAMAGE;
}

int expected_confirm_draft(struct handle *handle)
{
    struct record record = file_view(handle->file).record;

    if (!(record.flags & RECORD_EXPECTED)) /* an open through the mount was first */
        return 0;

    int err = settle(handle, NULL, END_REPAIRED);
    if (!err)
        err = handle_expect(handle, &record.total, NULL);
    return !err && file_view(handle->file).condition.finding ? -EIO : err;
}
