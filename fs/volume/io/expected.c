#include "fs/volume/io/expected.h"

#include <fcntl.h>
#include <unistd.h>

#include "fs/volume/internal.h"
#include "fs/volume/io/io.h"
#include "fs/volume/record/bind.h"

static bool is_due(const struct cancel *cancel)
{
    return cancel && cancel->is_due(cancel->context);
}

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
    drop_cached_pages(fd, 0, 0);
    do {
        skip_hole(fd, sums, size);
        count = is_due(cancel) ? -ECANCELED : pread_full(fd, buffer, HANDLE_MAX_IO, *size);
        struct span span = {buffer, (size_t)MAX(count, 0)};
        pipeline_run(pipeline, sums->known, &span, 1);
        known_append(sums, &(struct known_sums){sums->known, span.sums}, span.size);
        *size += span.size;
    } while (count == HANDLE_MAX_IO);
    pipeline_put_buffer(pipeline, buffer);
    return (int)MIN(count, 0);
}

int path_has_sums(struct volume *volume, const char *path, bool *has)
{
    AUTO_NODE struct node *node = NULL;
    struct file *file = NULL;
    struct inode inode;
    int err = node_resolve(volume, path, &node, &inode);

    if (err || node->type != S_IFREG)
        return err ? err : -ENOENT;
    busy_mutex_lock(&volume->names);
    *has = !(err = bind_wherever(node, &(struct place){0}, &inode, BIND_EXISTING, &file));
    if (*has) {
        file_lock(file);
        *has = file->finding.state || !ledger_knows_nothing(&file->ledger);
        file_unlock(file);
    }
    file_put(file);
    pthread_mutex_unlock(&volume->names);
    return err == -ENOENT ? 0 : err;
}

int handle_total(struct handle *handle, const struct cancel *cancel, struct known_sums *total)
{
    int err = 0;

    /* A step at a time, to be able to stop. */
    for (uint64_t at = 0; !err && at < file_size(handle->file); at += 64 * MIB) {
        if (file_record(handle->file).total.known)
            break;
        err = is_due(cancel) ? -ECANCELED : handle_fill(handle, at, at + 64 * MIB, SUM_CRC32);
    }
    *total = file_record(handle->file).total;
    total->known &= SUMS_CRC;
    return err || total->known ? err : -EDAMAGE;
}

/* Whether the disk has the expected sum, by a reading that leaves the record alone. */
static int disk_agrees(struct handle *handle, const struct known_sums *expected,
                       const struct cancel *cancel)
{
    AUTO_CLOSE int fd = fd_reopen(handle->loan.fd, O_RDONLY); /* without O_DIRECT */
    struct known_sums actual = {expected->known};
    uint64_t size;
    int err = fd < 0 ? fd : sum_unrecorded(fd, handle->pipeline, cancel, &actual, &size);

    return err ? err : !known_differ(&actual, expected);
}

static int mark(struct file *file, const struct inode *inode, const struct known_sums *expected)
{
    struct record *record = &file->ledger.record;

    file_lock(file);
    int err = ledger_forget(&file->ledger, (uint64_t)inode->st.st_size);
    if (!err) {
        file_restamp(file, inode);
        record->flags |= RECORD_EXPECTED;
        record->total = *expected;
        record->verified = 0;
        if (file->finding.ranges.count != 1 ||
            file->finding.ranges.items[0].end != record->stamp.size)
            ranges_clear(&file->finding.ranges);
        err = finding_add(file, STATE_MODIFIED, 0, record->stamp.size);
    }
    file_unlock(file);
    return err;
}

/* Marks the file, or with no `expected` forgets its sums. -ECHANGED if it is no longer as `seen`.
 */
static int settle(struct handle *handle, const struct inode *seen,
                  const struct known_sums *expected)
{
    struct inode inode;

    pthread_rwlock_wrlock(&handle->file->io);
    int err = handle_stat(handle, &inode);
    if (!err && stamp_digest(&inode) != stamp_digest(seen))
        err = -ECHANGED;
    if (!err)
        err = expected ? mark(handle->file, &inode, expected) : handle_forget(handle, "restored");
    handle->node->seen = 0;
    pthread_rwlock_unlock(&handle->file->io);
    return err;
}

int handle_expect(struct handle *handle, const struct known_sums *expected,
                  const struct cancel *cancel)
{
    struct known_sums total;
    int err = handle_total(handle, cancel, &total);

    if (!err && !known_differ(&total, expected))
        return 0;
    if (!err && !(err = disk_agrees(handle, expected, cancel)))
        return settle(handle, &handle->opened, expected);

    /* Sums that were never compared must not pass for a record at the next import. */
    if (!file_has_finding(handle->file))
        settle(handle, &handle->opened, NULL);
    return err < 0 ? err : -ECHANGED;
}

int expected_recheck(struct handle *handle)
{
    struct record record = file_record(handle->file);
    int result = record.flags & RECORD_EXPECTED ? handle_stat(handle, &handle->opened) : 1;

    if (result)
        return MIN(result, 0);

    /* A scrub always reads it. Others do only if something has happened to it. */
    struct stamp stamp = stamp_of(&handle->opened);
    if (!(handle->flags & OPEN_UNCACHED) && stamp.size == record.stamp.size &&
        stamp.mtime == record.stamp.mtime && stamp.ctime == record.stamp.ctime)
        return 0;

    if ((result = disk_agrees(handle, &record.total, NULL)) == 0)
        result = settle(handle, &handle->opened, &record.total);
    else if (result > 0 && !(result = settle(handle, &handle->opened, NULL)))
        result = handle_expect(handle, &record.total, NULL);
    return result == -ECHANGED ? 0 : result;
}
