#include "fs/volume/io/mend.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "fs/volume/internal.h"
#include "fs/volume/io/io.h"
#include "fs/volume/io/verify.h"
#include "fs/volume/record/bind.h"

struct mending {
    struct volume *volume;
    struct file *file;
    struct handle *handle; /* NULL for a missing file */
    uint64_t disk_size;
    bool edited;
    int fd;                  /* for writing, once there is something to write */
    struct short_text draft; /* the name that `fd` has in the volume's home, if it needs one */
    struct ranges mended;
};

static int look(struct mending *m)
{
    const struct record *record = &m->file->ledger.record;
    struct inode inode;

    pthread_rwlock_rdlock(&m->file->io);
    int err = m->handle ? handle_stat(m->handle, &inode) : 0;
    file_lock(m->file);
    if (!err && m->handle) {
        struct stamp stamp = stamp_of(&inode);
        m->disk_size = stamp.size;
        m->edited = stamp.size != record->stamp.size ||
                    (stamp.mtime != record->stamp.mtime && !(record->flags & RECORD_MENDING));
    }
    if (!err)
        err = ledger_audit(&m->file->ledger); /* a lost row would pass for zeros */
    file_unlock(m->file);
    pthread_rwlock_unlock(&m->file->io);
    return err;
}

int mending_open(struct volume *volume, const struct entry *entry, struct handle *handle,
                 struct mending **out)
{
    struct file *file;
    int err = file_get(volume, handle ? handle_record(handle) : entry->id, &file);

    if (err)
        return err;
    *out = xcalloc(1, sizeof(**out));
    **out = (struct mending){volume, file, handle, .fd = -1};
    if ((err = look(*out)))
        mending_close(*out);
    return err;
}

void mending_close(struct mending *m)
{
    if (*m->draft.text)
        unlinkat(m->volume->home.fd, m->draft.text, 0);
    close_if_open(&m->fd);
    ranges_clear(&m->mended);
    file_put(m->file);
    free(m);
}

bool mending_would_undo_edits(const struct mending *m)
{
    return m->edited;
}

/* Zeros past the end of what is on the disk need no writing, so a sparse file stays sparse. */
static int next_wounded(const struct mending *m, uint64_t from, uint64_t *index)
{
    struct ledger *ledger = &m->file->ledger;
    uint32_t segment_size = ledger->shared->segment_size;
    uint64_t end = ledger_segments(ledger), kept = DIV_ROUND_UP(m->disk_size, segment_size);
    const struct range *bad = ranges_next(&m->file->finding.ranges, from * segment_size);
    uint64_t unknown;

    *index = bad ? MAX(from, bad->start / segment_size) : end;
    if (*index < kept)
        return *index < end ? 0 : -ENOENT;

    from = MAX(from, kept);
    int err = ledger_next_data(ledger, from, end, index);
    if (!err)
        err = ledger_next_lacking(ledger, from, MIN(*index, end), SUM_BIT(SUM_CRC32), &unknown);
    if (err)
        return err;
    *index = MIN(*index, unknown);
    return *index < end ? 0 : -ENOENT;
}

int mending_next(struct mending *m, struct wound *wound)
{
    struct ledger *ledger = &m->file->ledger;
    uint32_t segment_size = ledger->shared->segment_size;
    uint64_t index;

    file_lock(m->file);
    int err = next_wounded(m, DIV_ROUND_UP(wound->offset + wound->length, segment_size), &index);
    if (!err) {
        *wound = (struct wound){index * segment_size, ledger_segment_length(ledger, index)};
        err = ledger_get(ledger, index, &wound->sums);
    }
    file_unlock(m->file);
    return err;
}

bool wound_is_healed_by(const struct wound *wound, const void *data)
{
    sum_set known = wound->sums.known;
    struct known_sums actual = {known, sums_compute(known, data, wound->length)};

    return known && !known_differ(&actual, &wound->sums);
}

/* ---- Writing ---- */

int mend_mtime(struct file *file, int fd)
{
    int64_t mtime = file->ledger.record.stamp.mtime;
    int64_t nanoseconds = (mtime % NS_PER_S + NS_PER_S) % NS_PER_S;
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT},
                               {(mtime - nanoseconds) / NS_PER_S, nanoseconds}};

    return sys_result(futimens(fd, times));
}

static int keep_mtime(struct mending *m)
{
    file_lock(m->file);
    int err = mend_mtime(m->file, m->fd);
    file_unlock(m->file);
    return err;
}

/* Archives are often read-only. Their owner lends itself the right to write, for a moment. */
static int open_in_place(struct mending *m)
{
    int held = m->handle->loan.fd, fd = fd_reopen(held, O_WRONLY);
    struct stat st;

    busy_mutex_lock(&m->volume->names);
    if (fd == -EACCES && !fstat(held, &st) && !fchmod(held, (st.st_mode & ALLPERMS) | S_IWUSR)) {
        fd = fd_reopen(held, O_WRONLY);
        fchmod(held, st.st_mode & ALLPERMS);
    }
    pthread_mutex_unlock(&m->volume->names);
    return fd;
}

/* Without O_TMPFILE, a draft that a crash leaves behind is taken over by the next attempt. */
static int open_draft(struct mending *m)
{
    int home = m->volume->home.fd;
    int fd = sys_result(openat(home, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600));

    if (fd != -EOPNOTSUPP)
        return fd;
    snprintf(m->draft.text, sizeof(m->draft.text), "draft-%lld", (long long)m->file->id);
    unlinkat(home, m->draft.text, 0);
    return sys_result(openat(home, m->draft.text, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600));
}

/* A crash between a write and keep_mtime() must not look like an edit, so the record says first. */
static int announce(struct mending *m)
{
    struct catalog *catalog = m->volume->catalog;
    struct ledger *ledger = &m->file->ledger;

    file_lock(m->file);
    ledger->record.flags |= RECORD_MENDING | (m->edited ? RECORD_TOUCHED : 0);
    ledger->dirty = true;
    int err = ledger_flush(ledger);
    file_unlock(m->file);
    return err ? err : catalog_sync(catalog);
}

static int begin_writing(struct mending *m)
{
    if (m->volume->options.read_only || m->volume->home.scratch || m->volume->failure)
        return -EROFS;
    if (m->fd >= 0)
        return 0;
    if ((m->fd = m->handle ? open_in_place(m) : open_draft(m)) < 0 || !m->handle)
        return MIN(m->fd, 0);

    int err = announce(m);
    return err ? err : keep_mtime(m); /* only its owner may, so find that out now */
}

/* The file may have been written through the mount since the wound was found. */
static int put_locked(struct mending *m, const struct wound *wound, const void *data)
{
    struct ledger *ledger = &m->file->ledger;
    uint64_t index = wound->offset / ledger->shared->segment_size;
    struct wound now = *wound;

    file_lock(m->file);
    bool same_place =
        index < ledger_segments(ledger) && ledger_segment_length(ledger, index) == wound->length;
    int err = same_place ? ledger_get(ledger, index, &now.sums) : -EDAMAGE;
    file_unlock(m->file);
    if (err || !wound_is_healed_by(&now, data))
        return err ? err : -EDAMAGE;

    err = pwrite_full(m->fd, data, wound->length, wound->offset);
    int unkept = keep_mtime(m);
    return err ? err : unkept;
}

int mending_put(struct mending *m, const struct wound *wound, const void *data)
{
    int err = begin_writing(m);

    if (err)
        return err;
    pthread_rwlock_wrlock(&m->file->io);
    err = put_locked(m, wound, data);
    pthread_rwlock_unlock(&m->file->io);
    if (!err)
        ranges_add(&m->mended, wound->offset, wound->offset + wound->length);
    return err;
}

/* ---- Finishing ---- */

static int resize(struct mending *m)
{
    int err = begin_writing(m);

    if (err)
        return err;
    pthread_rwlock_wrlock(&m->file->io);
    err = sys_result(ftruncate(m->fd, (off_t)file_size(m->file)));
    if (!err)
        err = keep_mtime(m);
    pthread_rwlock_unlock(&m->file->io);
    return err;
}

/* A disk that is failing may not keep what it was given. If so, the finding opens again. */
static int read_back(struct mending *m)
{
    int err = 0;

    for (size_t i = 0; i < m->mended.count && !err; i++)
        err = handle_verify_range(m->handle, m->mended.items[i], NULL, NULL);
    return err;
}

/* The bytes from `right_from` on are right as well, for the file has its size again. */
static int settle(struct mending *m, uint64_t right_from)
{
    struct file *file = m->file;
    struct inode inode;

    pthread_rwlock_wrlock(&file->io);
    int err = handle_stat(m->handle, &inode);
    file_lock(file);
    for (size_t i = 0; i < m->mended.count && !err; i++)
        err = finding_remove(file, m->mended.items[i].start, m->mended.items[i].end, "repaired");
    if (!err)
        err = finding_remove(file, right_from, TO_THE_END, "repaired");
    if (!err) {
        file_restamp(file, &inode);
        file->ledger.record.flags &=
            ~(unsigned)(RECORD_MENDING | (file->finding.state ? 0 : RECORD_TOUCHED));
    }
    file_unlock(file);
    m->handle->node->seen = 0; /* the kernel may hold bad pages, or the wrong size */
    pthread_rwlock_unlock(&file->io);
    return err ? err : read_back(m);
}

int mending_commit(struct mending *m)
{
    if (m->fd < 0 || !m->handle)
        return 0;
    return fsync(m->fd) < 0 ? -errno : settle(m, TO_THE_END);
}

int mending_complete(struct mending *m)
{
    uint64_t size = file_size(m->file);

    if (m->disk_size == size)
        return mending_commit(m);

    int err = resize(m);
    if (!err)
        err = sys_result(fsync(m->fd));
    return err ? err : settle(m, MIN(m->disk_size, size));
}

/* Set-id bits stay off: whoever can write to the catalog must not get them from root's repair. */
static int dress_draft(struct mending *m)
{
    struct record record = file_record(m->file);

    if (fchown(m->fd, record.uid, record.gid) < 0 && errno != EPERM && errno != EINVAL)
        return -errno;
    if (fchmod(m->fd, record.mode & ACCESSPERMS) < 0 && errno != EPERM)
        return -errno;
    return sys_result(fsync(m->fd));
}

static int name_draft(struct mending *m, int dir_fd, const char *name)
{
    int home = m->volume->home.fd;

    if (!*m->draft.text)
        return sys_result(linkat(AT_FDCWD, fd_path(m->fd).text, dir_fd, name, AT_SYMLINK_FOLLOW));

    int err = sys_result(renameat2(home, m->draft.text, dir_fd, name, RENAME_NOREPLACE));
    if (err == -EINVAL && !(err = sys_result(linkat(home, m->draft.text, dir_fd, name, 0))))
        unlinkat(home, m->draft.text, 0);
    return err;
}

/* -ESTALE if the name has been given up, or taken, through the mount meanwhile. */
static int enter(struct mending *m, const struct place *place)
{
    AUTO_CLOSE int dir_fd = node_open(place->dir, O_PATH, NULL, NULL);
    int64_t parent, id = 0;

    busy_mutex_lock(&m->volume->names);
    int err = dir_fd < 0 ? dir_fd : bind_directory(place->dir, &parent);
    if (!err)
        err = catalog_get_entry(m->volume->catalog, parent, place->name, false, &id);
    if (err == -ENOENT || (!err && id != m->file->id))
        err = -ESTALE;
    if (!err)
        err = name_draft(m, dir_fd, place->name);
    pthread_mutex_unlock(&m->volume->names);
    return err ? err : checkpoint_sync_node(place->dir);
}

int mending_restore(struct mending *m, const struct place *place)
{
    struct open_options options = {OPEN_DAMAGED | OPEN_UNCACHED | OPEN_NOATIME | OPEN_ANY_MODE,
                                   .place = place};
    AUTO_NODE struct node *node = NULL;
    struct inode inode;
    int err;

    if ((err = resize(m)) || (err = dress_draft(m)) || (err = enter(m, place)) ||
        (err = node_lookup(place->dir, place->name, &node, &inode)) ||
        (err = handle_open(node, &options, &m->handle)))
        return err;

    /* A name that had hard links has now parted from them, with a record of its own. */
    err = m->handle->file == m->file ? settle(m, 0) : read_back(m);
    handle_close(m->handle);
    m->handle = NULL;
    return err;
}
