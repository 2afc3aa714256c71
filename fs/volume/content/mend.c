#include "fs/volume/content/mend.h"

#include <fcntl.h>
#include <unistd.h>

#include "fs/volume/content/inside.h"
#include "fs/volume/content/replaced.h"

struct mending {
    struct content *content;
    struct file *file;
    struct handle *handle; /* NULL for a draft */
    uint32_t segment_size;
    uint64_t disk_size;
    struct stamp left; /* as the file was checked, or as our last change left it */
    bool disturbed;    /* somebody else has changed it since that check */
    int fd;            /* for writing, once there is something to write */
    bool announced;
    bool was_overwritten; /* when it began */
    struct ranges mended;
    bool resized;
    struct replaced replaced;
};

int mending_open_at(struct content *content, struct file *file, struct handle *handle,
                    struct stamp seen, struct mending **out)
{
    int err = file_audit(file); /* a lost row would pass for zeros */

    if (err)
        return err;
    *out = xcalloc(1, sizeof(**out));
    **out = (struct mending){content,   file_hold(file),
                             handle,    home_settings(content->home)->segment_size,
                             seen.size, seen,
                             .fd = -1,  .was_overwritten = file_is_overwritten(file)};
    file_begin_mending(file);
    return 0;
}

int mending_open(struct content *content, struct file *file, struct handle *handle,
                 struct mending **out)
{
    return mending_open_at(content, file, handle,
                           handle ? stamp_of(&handle->opened) : (struct stamp){0}, out);
}

void mending_close(struct mending *m)
{
    if (m->handle)
        close_if_open(&m->fd);
    ranges_clear(&m->mended);
    file_end_mending(m->file);
    file_put(m->file);
    free(m);
}

void mending_set_draft(struct mending *m, int fd)
{
    assert(!m->handle);
    m->fd = fd;
}

int handle_was_edited(struct handle *handle, bool *edited)
{
    struct inode inode;

    file_begin_reading(handle->file);
    int err = handle_stat(handle, &inode);
    struct record record = file_view(handle->file).record;
    file_end_access(handle->file);

    *edited = !err &&
              (stamp_of(&inode).size != record.stamp.size || file_is_overwritten(handle->file) ||
               (stamp_of(&inode).mtime != record.stamp.mtime && !(record.flags & RECORD_MENDING)));
    return err;
}

struct search content_search(struct content *content, int64_t id, struct handle *handle)
{
    return (struct search){content->sources, id, handle ? &handle->backing : NULL};
}

int describe_segment(struct file *file, uint32_t segment_size, uint64_t offset,
                     struct bad_segment *bad)
{
    uint64_t size = file_size(file);
    struct segment segment;
    int err = offset < size ? file_get_segments(file, offset / segment_size, 1, &segment) : -ENOENT;

    if (!err)
        *bad =
            (struct bad_segment){offset, (uint32_t)MIN(segment_size, size - offset), segment.sums};
    return err;
}

/* Zeros past the end of what is on the disk need no writing, so a sparse file stays sparse. */
int mending_next(struct mending *m, struct bad_segment *bad)
{
    uint64_t from = DIV_ROUND_UP(bad->offset + bad->length, m->segment_size);
    uint64_t on_disk = DIV_ROUND_UP(m->disk_size, m->segment_size);
    uint64_t index =
        MAX(from, file_next_bad(m->file, from * m->segment_size).start / m->segment_size);
    struct sought not_zeros = {.data = true, .lacking = SUM_BIT(SUM_CRC32)};
    int err = index < on_disk
                  ? 0
                  : file_find_segment(m->file, MAX(from, on_disk), TO_THE_END, not_zeros, &index);

    return err ? err : describe_segment(m->file, m->segment_size, index * m->segment_size, bad);
}

/* ---- Writing ---- */

int mend_mtime(struct file *file, int fd)
{
    struct record record = file_view(file).record;
    struct stat st;

    if (fstat(fd, &st) < 0)
        return -errno;

    /* Not UTIME_OMIT: a FUSE store may then do nothing, and not say so. */
    struct timespec times[] = {st.st_atim, time_from_ns(record.stamp.mtime, record.far_mtime)};
    return sys_result(futimens(fd, times));
}

/* Puts the mtime back, and has the record follow the ctime, since this change was our own. */
static int end_change(struct mending *m, int err)
{
    struct inode inode;
    int unkept = mend_mtime(m->file, m->fd);

    if (m->handle && !handle_stat(m->handle, &inode)) {
        m->left = stamp_of(&inode);
        if (!unkept)
            file_after_change(m->file, &inode);
    }
    return err ? err : unkept;
}

/*
 * An edit outside the mount since the check would lose its mtime to ours, and then pass for rot.
 * Nor may one through the mount be undone, which the sums have not followed.
 */
static int look(struct mending *m, struct inode *inode)
{
    struct stamp recorded = file_view(m->file).record.stamp;
    int err = handle_stat(m->handle, inode);

    if (!m->was_overwritten && file_is_overwritten(m->file))
        return -ECHANGED;
    if (err || stamp_equal(stamp_of(inode), m->left))
        return err;

    struct stamp now = stamp_of(inode);
    m->disturbed = true;
    file_notice(m->file, inode);
    if (now.size == recorded.size && now.mtime == recorded.mtime)
        m->disk_size = now.size; /* a write through the mount may have changed it */
    else if (now.size != m->left.size || now.mtime != m->left.mtime)
        return -ECHANGED;
    return 0;
}

static int open_for_writing(struct mending *m)
{
    int fd = m->handle->backing.fd;

    assert(!node_alias(m->handle->node));
    m->fd = fd_reopen(fd, O_WRONLY);
    if (m->fd == -EACCES) /* archives are often read-only */
        m->fd = node_reopen_despite_mode(m->handle->node, fd, O_WRONLY);
    return MIN(m->fd, 0);
}

/* A crash between a write and mend_mtime() must not look like an edit, so the record says first. */
static int announce(struct mending *m, const struct inode *inode)
{
    bool resumes = file_view(m->file).condition.flags & RECORD_MENDING;
    struct inode now;

    if (m->announced && resumes) /* otherwise another mending has ended, and withdrawn it */
        return 0;
    if (!resumes && stamp_of(inode).mtime != file_view(m->file).record.stamp.mtime)
        file_note(m->file, NOTE_TOUCHED);
    file_note(m->file, NOTE_MENDING);

    int err = file_store(m->file);
    if (!err)
        err = catalog_sync(home_catalog(m->content->home));
    if (!err) /* that has taken a while */
        err = handle_stat(m->handle, &now);
    if (!err && !stamp_equal(stamp_of(&now), stamp_of(inode)))
        err = -ECHANGED;
    if (!err && m->fd < 0)
        err = open_for_writing(m);
    if (!err) /* only its owner may set the mtime, so find that out now */
        err = end_change(m, 0);
    if (err && !resumes)
        file_note(m->file, NOTE_MENDED);
    m->announced = !err;
    return err;
}

static int begin_change(struct mending *m)
{
    struct inode inode;
    int err = home_is_read_only(m->content->home) ? -EROFS : m->handle ? look(m, &inode) : 0;

    file_new_version(m->file);
    return err || !m->handle ? err : announce(m, &inode);
}

/* The store reads a file's last sector to write a part of it, so a bad one must go first. */
static int write_segment(struct mending *m, const struct bad_segment *bad, const void *data)
{
    uint64_t last = ROUND_DOWN(bad->offset + bad->length, SECTOR_SIZE);
    int err = pwrite_full(m->fd, data, bad->length, bad->offset);
    _Alignas(SECTOR_SIZE) uint8_t sector[SECTOR_SIZE];

    if (!is_media_error(err) || !m->handle || bad->length % SECTOR_SIZE == 0 ||
        !is_media_error(disk_read_uncached(&m->handle->backing, sector, 1, last)) ||
        fallocate(m->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)last, SECTOR_SIZE) < 0)
        return err;
    return pwrite_full(m->fd, data, bad->length, bad->offset);
}

/* The file may have been written through the mount since the segment was found to be bad. */
int mending_put_locked(struct mending *m, const struct bad_segment *bad, const void *data)
{
    struct bad_segment now;
    int err = describe_segment(m->file, m->segment_size, bad->offset, &now);

    if (err == -ENOENT || (!err && (now.length != bad->length || !segment_matches(&now, data))))
        return -EDAMAGE;
    if (!err)
        err = begin_change(m);
    if (!err && m->handle)
        replaced_add(&m->replaced, m->handle, &now);
    if (!err)
        err = end_change(m, write_segment(m, bad, data));
    if (!err)
        ranges_add(&m->mended, bad->offset, bad->offset + bad->length);
    return err;
}

/* As the file's writer, for a user's repair. That is about to move the ctime, like any change. */
static void begin_repairing(struct mending *m)
{
    struct inode inode;

    if (m->handle && m->disk_size != file_size(m->file))
        replaced_read_whole(&m->replaced, m->handle);
    file_begin_writing(m->file);
    if (m->handle && !handle_stat(m->handle, &inode))
        file_notice(m->file, &inode);
}

int mending_put(struct mending *m, const struct bad_segment *bad, const void *data)
{
    begin_repairing(m);
    int err = mending_put_locked(m, bad, data);
    file_end_access(m->file);
    return err;
}

/* ---- Finishing ---- */

static int resize(struct mending *m)
{
    begin_repairing(m);
    int err = begin_change(m);
    if (!err)
        err = end_change(m, sys_result(ftruncate(m->fd, (off_t)file_size(m->file))));
    file_end_access(m->file);
    m->resized = !err;
    return err;
}

/* Adds the segments of a slice that do not match their sums to `unkept`. */
static int read_back(struct mending *m, struct handle *handle, struct range slice, uint8_t *buffer,
                     struct ranges *unkept)
{
    struct bad_segment segment;
    int err = 0;

    file_begin_reading(m->file);
    size_t length = MAX(MIN(slice.end, file_size(m->file)), slice.start) - slice.start;
    ssize_t count = length ? disk_read_uncached(&handle->backing, buffer, length, slice.start) : 0;
    for (size_t at = 0; at < length && !err; at += m->segment_size) {
        err = describe_segment(m->file, m->segment_size, slice.start + at, &segment);
        if (!err &&
            (count < (ssize_t)(at + segment.length) || !segment_matches(&segment, buffer + at)))
            ranges_add(unkept, segment.offset, segment.offset + segment.length);
    }
    file_end_access(m->file);
    return err;
}

/* A disk that is failing may not keep what it was given. */
static int find_unkept(struct mending *m, struct handle *handle, struct ranges *unkept)
{
    uint8_t *buffer = pipeline_get_buffer(handle->pipeline);
    int err = 0;

    for (size_t i = 0; i < m->mended.count; i++) {
        struct range run = m->mended.items[i];
        for (uint64_t at = run.start; at < run.end && !err; at += HANDLE_MAX_IO)
            err = read_back(m, handle, (struct range){at, MIN(at + HANDLE_MAX_IO, run.end)}, buffer,
                            unkept);
    }
    pipeline_put_buffer(handle->pipeline, buffer);
    return err;
}

struct amendment mending_amendment(struct mending *m)
{
    return replaced_amendment(&m->replaced, m->file, file_view(m->file).condition.finding);
}

/* The last bytes to be right again end the finding, which then goes to the history by itself. */
static int take_out_of_finding(struct mending *m, enum transition end)
{
    struct amendment sums = replaced_amendment(&m->replaced, m->file, false);
    int err = 0;

    if (end == END_REPAIRED)
        file_was_found_as(m->file, &sums.before);
    for (size_t i = 0; i < m->mended.count && !err; i++)
        err = file_is_right(m->file, end, m->mended.items[i]);
    if (err || end != END_REPAIRED)
        return err;
    sums = mending_amendment(m);
    return sums.partial ? file_was_partly_repaired(m->file, &m->mended, &sums) : 0;
}

/* Leaves in m->mended what is right now. A new size has made all so from `right_from` on. */
static int settle(struct mending *m, struct handle *handle, enum transition end,
                  uint64_t right_from)
{
    struct ranges unkept = {0};
    int err = find_unkept(m, handle, &unkept);

    ranges_add(&m->mended, right_from, TO_THE_END);
    for (size_t i = 0; i < unkept.count; i++)
        ranges_remove(&m->mended, unkept.items[i].start, unkept.items[i].end);

    file_begin_writing(m->file);
    if (!err)
        err = take_out_of_finding(m, end);
    if (!err)
        file_note(m->file, NOTE_MENDED);
    node_set_seen(handle->node, 0); /* the kernel may hold bad pages, or the wrong size */
    file_end_access(m->file);

    for (size_t i = 0; i < unkept.count && !err; i++) /* which may be another kind of finding */
        err = handle_verify_range(handle, unkept.items[i], NULL, NULL, NULL);
    ranges_clear(&unkept);
    return err;
}

int mending_finish(struct mending *m, enum transition end, struct ranges *right)
{
    uint64_t right_from = m->resized ? MIN(m->disk_size, file_size(m->file)) : TO_THE_END;
    int err = m->announced ? sys_result(fsync(m->fd)) : 0;

    if (!err && m->announced)
        err = settle(m, m->handle, end, right_from);
    if (right)
        *right = err ? (struct ranges){0} : ranges_copy(&m->mended);
    return err;
}

/* A repair has checked all of the file. A draft is a new inode, whose stamp is yet to be taken. */
static int vouch(struct mending *m, struct handle *handle)
{
    struct inode inode;

    file_begin_writing(m->file);
    int err = handle_stat(handle, &inode);
    if (!err && !m->handle)
        file_after_change(m->file, &inode);
    if (!err && (!m->handle || (!m->disturbed && stamp_equal(stamp_of(&inode), m->left))))
        file_vouch(m->file, &inode);
    file_end_access(m->file);
    return err;
}

int mending_commit(struct mending *m, bool all)
{
    int err = all && (!m->handle || m->disk_size != file_size(m->file)) ? resize(m) : 0;

    if (err || m->fd < 0)
        return err;
    if (!m->handle)
        return sys_result(fsync(m->fd));
    err = mending_finish(m, END_REPAIRED, NULL);
    return err ? err : vouch(m, m->handle);
}

int mending_confirm_draft(struct mending *m, struct handle *handle)
{
    /* A name that had hard links has now parted from them, with a record of its own. */
    if (handle->file != m->file)
        return handle_verify_range(handle, (struct range){0, TO_THE_END}, NULL, NULL, NULL);

    int err = settle(m, handle, END_REPAIRED, 0);
    return err ? err : vouch(m, handle);
}
