#include "fs/volume/content/expected.h"

#include <fcntl.h>
#include <unistd.h>

#include "fs/volume/content/digests.h"
#include "fs/volume/content/inside.h"
#include "fs/volume/store/cache.h"

/* What the disk holds, by a reading that leaves the record alone. */
static int read_disk(const struct content *content, struct pipeline *pipeline, int any_fd,
                     checksum_set set, const struct cancel *cancel, struct fixity *found)
{
    AUTO_CLOSE int fd = fd_reopen_quietly(any_fd, O_RDONLY); /* without O_DIRECT */

    if (fd < 0)
        return fd;
    cache_evict(home_store(content->home), fd);
    return fixity_of_file(fd, set, pipeline, cancel, found);
}

int handle_read_disk(struct handle *handle, checksum_set set, const struct cancel *cancel,
                     struct fixity *found)
{
    return read_disk(handle->content, handle->pipeline, handle->backing.fd, set, cancel, found);
}

/* What is to become of a record, if the file is still as it was when that was decided. */
struct verdict {
    struct stamp stamp;
    const uint64_t *version; /* unless NULL */
    enum transition transition;
    const struct checksums *expected; /* to hold it to; or NULL, to forget its sums */
};

static int settle(struct handle *handle, const struct verdict *verdict)
{
    struct inode inode;

    file_begin_writing(handle->file);
    int err = handle_stat(handle, &inode);
    if (!err && (!stamp_equal(stamp_of(&inode), verdict->stamp) ||
                 (verdict->version && *verdict->version != file_version(handle->file))))
        err = -ECHANGED;
    if (!err)
        err = verdict->expected
                  ? file_expect(handle->file, verdict->transition, &inode, verdict->expected)
                  : handle_forget(handle, verdict->transition);
    node_set_seen(handle->node, 0);
    file_end_access(handle->file);
    return err;
}

/* Reads it once more, from the disk, so that bad memory does not get a file blamed. */
static int confirm(struct handle *handle, const struct verdict *verdict,
                   const struct cancel *cancel)
{
    struct fixity found;
    int err = handle_read_disk(handle, verdict->expected->known, cancel, &found);

    if (err)
        return err;
    return checksums_differ(&found.sums, verdict->expected) ? settle(handle, verdict) : -ECHANGED;
}

int expected_disprove(struct handle *handle, const struct checksums *recorded, uint64_t version,
                      const struct cancel *cancel)
{
    struct inode inode;
    int err = handle_stat(handle, &inode);

    if (!err)
        err = confirm(handle,
                      &(struct verdict){stamp_of(&inode), &version, FOUND_DISPROVED, recorded},
                      cancel);
    return err ? err : -EDAMAGE;
}

int handle_unlearn(struct handle *handle)
{
    struct condition condition = file_view(handle->file).condition;

    return condition.flags & RECORD_UNCOMPARED && !condition.finding
               ? settle(handle, &(struct verdict){stamp_of(&handle->opened), NULL, END_RESTORED})
               : 0;
}

int handle_hold(struct handle *handle, const struct checksums *expected,
                const struct cancel *cancel)
{
    return confirm(handle,
                   &(struct verdict){stamp_of(&handle->opened), NULL, FOUND_UNEXPECTED, expected},
                   cancel);
}

/* Not to be cancelled: until this ends, nothing holds the file to what was expected. */
static int release_and_learn(struct handle *handle, enum transition end,
                             const struct checksums *expected)
{
    struct reading reading = {expected->known | SUM_BIT(SUM_CRC32) |
                              home_settings(handle->content->home)->digests};
    struct fixity learnt;
    int err = settle(handle, &(struct verdict){stamp_of(&handle->opened), .transition = end});

    if (!err)
        err = handle_fixity(handle, &reading, &learnt);
    if (err)
        return err;
    return checksums_differ(&learnt.sums, expected)
               ? handle_hold(handle, expected, NULL)
               : file_end_pass(handle->file, &(struct pass){0}, true);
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

    struct checksums expected = record_checksums(&record);
    struct fixity found;
    err = handle_read_disk(handle, expected.known, cancel, &found);
    if (err)
        return err;
    if (checksums_agree(&found.sums, &expected)) {
        err = release_and_learn(handle, END_RESTORED, &expected);
    } else {
        err = settle(handle, &(struct verdict){stamp_of(&handle->opened), NULL, FOUND_UNEXPECTED,
                                               &expected});
        file_was_found_as(handle->file, &found);
    }
    return err == -ECHANGED ? 0 : err;
}

int expected_seal_draft(struct content *content, struct file *file, int fd,
                        const struct cancel *cancel)
{
    struct record record = file_view(file).record;
    struct checksums expected = record_checksums(&record);
    struct fixity found;
    int err = record.flags & RECORD_EXPECTED ? mend_mtime(file, fd) : -ESTALE;

    if (!err)
        err = sys_result(fsync(fd));
    if (!err)
        err = read_disk(content, content->pipeline, fd, expected.known, cancel, &found);
    return err || checksums_agree(&found.sums, &expected) ? err : -EDAMAGE;
}

int expected_confirm_draft(struct handle *handle)
{
    struct record record = file_view(handle->file).record;
    struct checksums expected = record_checksums(&record);

    if (!(record.flags & RECORD_EXPECTED)) /* an open through the mount was first */
        return 0;

    int err = release_and_learn(handle, END_REPAIRED, &expected);
    return !err && file_view(handle->file).condition.finding ? -EIO : err;
}
