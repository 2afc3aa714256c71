#include "fs/volume/content/mend.h"

#include <fcntl.h>
#include <unistd.h>

#include "fs/volume/content/inside.h"

struct mending {
    struct content *content;
    struct file *file;
    struct handle *handle; /* NULL for a draft */
    uint32_t segment_size;
    uint64_t disk_size;
    int fd; /* for writing, once there is something to write */
    struct ranges mended;
};

int mending_open(struct content *content, struct file *file, struct handle *handle,
                 struct mending **out)
{
    struct inode inode = {0};
    int err = handle ? handle_stat(handle, &inode) : 0;

    if (!err)
        err = file_audit(file); /* a lost row would pass for zeros */
    if (err)
        return err;
    *out = xcalloc(1, sizeof(**out));
    **out = (struct mending){content,
                             file_hold(file),
                             handle,
                             home_settings(content->home)->segment_size,
                             (uint64_t)inode.st.st_size,
                             .fd = -1};
    return 0;
}

void mending_close(struct mending *m)
{
    if (m->handle)
        close_if_open(&m->fd);
    ranges_clear(&m->mended);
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
              (stamp_of(&inode).size != record.stamp.size ||
               (stamp_of(&inode).mtime != record.stamp.mtime && !(record.flags & RECORD_MENDING)));
    return err;
}

/* -ENOENT if the file has no such segment. */
static int get_segment(const struct mending *m, uint64_t index, struct bad_segment *bad)
{
    uint64_t size = file_size(m->file), offset = index * m->segment_size;
    struct segment segment;
    int err = offset < size ? file_get_segments(m->file, index, 1, &segment) : -ENOENT;

    if (!err)
        *bad = (struct bad_segment){offset, (uint32_t)MIN(m->segment_size, size - offset),
                                    segment.sums};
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

    return err ? err : get_segment(m, index, bad);
}

bool segment_matches(const struct bad_segment *bad, const void *data)
{
    sum_set known = bad->sums.known;
    struct known_sums actual = {known, sums_compute(known, data, bad->length)};

    return known && !known_differ(&actual, &bad->sums);
}

/* ---- Writing ---- */

int mend_mtime(struct file *file, int fd)
{
    int64_t mtime = file_view(file).record.stamp.mtime;
    int64_t nanoseconds = (mtime % NS_PER_S + NS_PER_S) % NS_PER_S;
    struct stat st;

    if (fstat(fd, &st) < 0)
        return -errno;

    /* Not UTIME_OMIT: a FUSE store may then do nothing, and not say so. */
    struct timespec times[] = {st.st_atim, {(mtime - nanoseconds) / NS_PER_S, nanoseconds}};
    return sys_result(futimens(fd, times));
}

/* A crash between a write and mend_mtime() must not look like an edit, so the record says first. */
static int announce(struct mending *m)
{
    bool edited;
    int err = handle_was_edited(m->handle, &edited);

    if (err)
        return err;
    if (edited)
        file_note(m->file, NOTE_TOUCHED);
    file_note(m->file, NOTE_MENDING);
    err = file_store(m->file);
    return err ? err : catalog_sync(home_catalog(m->content->home));
}

static int begin_writing(struct mending *m)
{
    struct home *home = m->content->home;

    if (home_options(home)->read_only || home_is_scratch(home) || home_failure(home))
        return -EROFS;
    if (m->fd >= 0)
        return 0;

    assert(m->handle && !node_alias(m->handle->node));
    m->fd = fd_reopen(m->handle->backing.fd, O_WRONLY);
    if (m->fd == -EACCES) /* archives are often read-only */
        m->fd = node_reopen_despite_mode(m->handle->node, m->handle->backing.fd, O_WRONLY);

    int err = m->fd < 0 ? m->fd : announce(m);
    return err ? err : mend_mtime(m->file, m->fd); /* only its owner may, so find that out now */
}

/* The file may have been written through the mount since the segment was found to be bad. */
static int put_locked(struct mending *m, const struct bad_segment *bad, const void *data)
{
    struct bad_segment now;
    int err = get_segment(m, bad->offset / m->segment_size, &now);

    if (err == -ENOENT || (!err && (now.length != bad->length || !segment_matches(&now, data))))
        return -EDAMAGE;
    if (err)
        return err;

    file_new_version(m->file);
    err = pwrite_full(m->fd, data, bad->length, bad->offset);
    int unkept = mend_mtime(m->file, m->fd);
    return err ? err : unkept;
}

int mending_put(struct mending *m, const struct bad_segment *bad, const void *data)
{
    int err = begin_writing(m);

    if (err)
        return err;
    file_begin_writing(m->file);
    err = put_locked(m, bad, data);
    file_end_access(m->file);
    if (!err)
        ranges_add(&m->mended, bad->offset, bad->offset + bad->length);
    return err;
}

/* ---- Finishing ---- */

static int resize(struct mending *m)
{
    int err = begin_writing(m);

    if (err)
        return err;
    file_begin_writing(m->file);
    file_new_version(m->file);
    err = sys_result(ftruncate(m->fd, (off_t)file_size(m->file)));
    if (!err)
        err = mend_mtime(m->file, m->fd);
    file_end_access(m->file);
    return err;
}

/* The bytes from `right_from` on are right as well, for the file has its size again. */
static int settle(struct mending *m, struct handle *handle, uint64_t right_from)
{
    struct file *file = m->file;
    struct inode inode;

    file_begin_writing(file);
    int err = handle_stat(handle, &inode);
    for (size_t i = 0; i < m->mended.count && !err; i++)
        err = file_is_right(file, END_REPAIRED, m->mended.items[i]);
    if (!err)
        err = file_is_right(file, END_REPAIRED, (struct range){right_from, TO_THE_END});
    if (!err) {
        file_after_change(file, &inode);
        file_note(file, NOTE_MENDED);
        file_vouch(file, &inode);
    }
    node_set_seen(handle->node, 0); /* the kernel may hold bad pages, or the wrong size */
    file_end_access(file);
    return err;
}

/* A disk that is failing may not keep what it was given. If so, the finding opens again. */
static int read_back(struct mending *m, struct handle *handle)
{
    int err = 0;

    for (size_t i = 0; i < m->mended.count && !err; i++)
        err = handle_verify_range(handle, m->mended.items[i], NULL, NULL, NULL);
    return err;
}

int mending_commit(struct mending *m, bool all)
{
    uint64_t size = file_size(m->file);
    bool resizes = all && (!m->handle || m->disk_size != size);
    int err = resizes ? resize(m) : 0;

    if (err || m->fd < 0)
        return err;
    err = sys_result(fsync(m->fd));
    if (err || !m->handle)
        return err;
    err = settle(m, m->handle, resizes ? MIN(m->disk_size, size) : TO_THE_END);
    return err ? err : read_back(m, m->handle);
}

int mending_confirm_draft(struct mending *m, struct handle *handle)
{
    /* A name that had hard links has now parted from them, with a record of its own. */
    if (handle->file != m->file)
        return handle_verify_range(handle, (struct range){0, TO_THE_END}, NULL, NULL, NULL);

    int err = settle(m, handle, 0);
    return err ? err : read_back(m, handle);
}
