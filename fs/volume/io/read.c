/* The checked read, which the mount, the scrub and partial writes all share. */
#include <string.h>

#include "fs/volume/internal.h"
#include "fs/volume/io/io.h"

/* How a disk, or a file system with checksums of its own, says that it cannot give these bytes. */
static bool is_media_error(ssize_t err)
{
    return err == -EIO || err == -EBADMSG || err == -EUCLEAN || err == -ENODATA || err == -EILSEQ;
}

/*
 * Reads one segment again, past the cache, and sums it on the CPU, so that neither bad memory nor
 * a bad GPU gets a file blamed. Only this opens or closes a finding on a segment.
 */
static int confirm(struct handle *handle, uint64_t offset, struct span *span,
                   const struct known_sums *expected, bool was_bad)
{
    struct volume *volume = handle->volume;
    struct file *file = handle->file;
    uint8_t *data = (uint8_t *)span->data;
    ssize_t count = read_uncached(handle, data, span->size, offset);
    struct inode inode;

    if (count < 0 && !is_media_error(count))
        return (int)count;
    memset(data + MAX(count, 0), 0, span->size - (size_t)MAX(count, 0));

    struct known_sums actual = {volume->settings.sums};
    actual.sums = span->sums = sums_compute(actual.known, data, span->size);
    sum_set differ = known_differ(&actual, expected);
    bool good = (size_t)count == span->size && !differ;
    int err = good ? 0 : handle_stat(handle, &inode);

    if (err)
        return err;
    if (good && !handle->direct) /* the cache may hold a bad copy */
        drop_cached_pages(handle->loan.fd, offset, span->size);
    if (differ && differ != (actual.known & expected->known) && !was_bad)
        volume->disagreements++;

    file_lock(file);
    if (good)
        err = finding_remove(file, offset, offset + span->size, "restored");
    else if (count >= 0)
        err = finding_mismatch(file, &inode, offset, offset + span->size);
    else if (!(err = finding_add(file, STATE_UNREADABLE, offset, offset + span->size)))
        err = -EDAMAGE;
    file_unlock(file);
    return err;
}

struct batch {
    uint64_t first;
    size_t count, length;
    struct span spans[MAX_SEGMENTS];
    struct known_sums expected[MAX_SEGMENTS];
    bool bad[MAX_SEGMENTS];
    bool all_bad; /* and with no sums by which to tell that one is good again */
};

static int plan(struct file *file, uint64_t offset, size_t length, const uint8_t *buffer,
                struct batch *batch)
{
    struct ledger *ledger = &file->ledger;
    uint32_t segment_size = ledger->shared->segment_size;
    int err = 0;

    file_lock(file);
    uint64_t end = MIN(ROUND_UP(offset + length, segment_size), ledger->record.stamp.size);
    batch->all_bad = ledger->record.flags & RECORD_EXPECTED;
    batch->first = offset / segment_size;
    batch->length = end > offset ? end - offset : 0;
    batch->count = DIV_ROUND_UP(batch->length, segment_size);
    for (size_t i = 0; i < batch->count && !err; i++) {
        uint64_t at = i * segment_size;
        batch->spans[i] = (struct span){buffer + at, MIN(segment_size, batch->length - at)};
        batch->bad[i] =
            ranges_overlap(&file->finding.ranges, offset + at, offset + at + batch->spans[i].size);
        err = ledger_get(ledger, batch->first + i, &batch->expected[i]);
    }
    file_unlock(file);
    return err;
}

/*
 * Records the sums that the batch's good segments lacked. Not from a file that is `modified`: the
 * true one would then differ from its record when it is put back.
 */
static int learn(struct file *file, const struct batch *batch)
{
    sum_set sums = file->volume->settings.sums;
    bool learnt = false;
    int err = 0;

    for (size_t i = 0; i < batch->count && !err; i++) {
        if (batch->bad[i] || !(sums & ~batch->expected[i].known))
            continue;
        if (!learnt && catalog_admit(file->volume->catalog, DEMAND_CHANGE))
            return 0;
        if (!learnt)
            file_lock(file);
        learnt = true;
        if (file->finding.state == STATE_MODIFIED && !batch->expected[i].known)
            continue;

        /* Another reader may have been first, and what it recorded stands. */
        struct known_sums present, actual = {sums, batch->spans[i].sums};
        err = ledger_get(&file->ledger, batch->first + i, &present);
        if (!err && !known_differ(&present, &actual))
            err = ledger_set(&file->ledger, batch->first + i, &actual);
    }
    if (learnt) {
        err = err ? err : ledger_settle(&file->ledger, false);
        file_unlock(file);
    }
    return err;
}

ssize_t check_segments(struct handle *handle, uint64_t offset, size_t length, uint8_t *buffer,
                       bool *damaged)
{
    const struct settings *settings = &handle->volume->settings;
    struct batch batch;
    int err = plan(handle->file, offset, length, buffer, &batch);

    *damaged = false;
    if (err || batch.count == 0)
        return err;

    ssize_t count = read_segments(handle, buffer, batch.length, offset);
    if (count < 0 && !is_media_error(count))
        return count;
    if ((*damaged = batch.all_bad))
        return (ssize_t)batch.length;
    size_t whole = (size_t)count == batch.length ? batch.count
                                                 : (size_t)MAX(count, 0) / settings->segment_size;
    pipeline_run(handle->pipeline, settings->sums, batch.spans, whole);

    for (size_t i = 0; i < batch.count; i++) {
        struct known_sums actual = {settings->sums, batch.spans[i].sums};
        if (i < whole && !batch.bad[i] && !known_differ(&actual, &batch.expected[i]))
            continue;
        err = confirm(handle, offset + i * settings->segment_size, &batch.spans[i],
                      &batch.expected[i], batch.bad[i]);
        if (err && err != -EDAMAGE)
            return err;
        batch.bad[i] = err;
        *damaged |= batch.bad[i];
    }
    err = learn(handle->file, &batch);
    return err ? err : (ssize_t)batch.length;
}

/* A read that ends early must not pass off a file that has grown outside the mount as complete. */
static int check_end(struct handle *handle)
{
    struct inode inode;
    int err = handle_stat(handle, &inode);

    if (err)
        return err;
    file_lock(handle->file);
    err = finding_observe(handle->file, &inode);
    file_unlock(handle->file);
    return err;
}

static ssize_t read_locked(struct handle *handle, uint64_t offset, size_t length, uint8_t *buffer,
                           const void **data)
{
    uint64_t start = ROUND_DOWN(offset, handle->volume->settings.segment_size);
    size_t skip = offset - start;
    bool damaged;
    ssize_t count = check_segments(handle, start, skip + length, buffer, &damaged);

    *data = buffer + skip;
    if (count >= 0 && damaged)
        count = -EDAMAGE;
    if (count >= 0 && (size_t)count < skip + length) {
        int err = check_end(handle);
        count = err ? err : count;
    }
    if (count == -EDAMAGE && handle->volume->options.serve_damage)
        return pread_full(handle->loan.fd, buffer + skip, length, offset);
    return count < 0 ? count : (ssize_t)MIN(length, (size_t)count - MIN(skip, (size_t)count));
}

int handle_check_size(struct handle *handle)
{
    ssize_t err;
    int tries = 0;

    do {
        pthread_rwlock_rdlock(&handle->file->io);
        err = check_end(handle);
        pthread_rwlock_unlock(&handle->file->io);
    } while (adopt_and_retry(handle, &err, &tries));
    return err == -EDAMAGE && handle->volume->options.serve_damage ? 0 : (int)err;
}

ssize_t handle_read(struct handle *handle, uint64_t offset, size_t length, void *buffer,
                    const void **data)
{
    ssize_t count;
    int tries = 0;

    if (length > HANDLE_MAX_IO)
        return -EINVAL;
    do {
        pthread_rwlock_rdlock(&handle->file->io);
        count = read_locked(handle, offset, length, buffer, data);
        pthread_rwlock_unlock(&handle->file->io);
    } while (adopt_and_retry(handle, &count, &tries));
    return count;
}
