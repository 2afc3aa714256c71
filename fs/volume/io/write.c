/*
 * Changing a file's content. Every change takes the same steps, with file.io held exclusively:
 *
 *  1. Read and check its edges.
 *  2. Make its intent durable.
 *  3. Change the disk.
 *  4. Sum what was written, from the caller's bytes and the edges', never from a second read.
 */
#include <fcntl.h>
#include <unistd.h>

#include "fs/volume/internal.h"
#include "fs/volume/io/edges.h"

#define MAX_PADDING (64 * MIB)

/* Meets any damage in the sums that the edit will change now, while it can still be refused. */
static int load_sums(struct edit *e)
{
    struct ledger *ledger = &e->file->ledger;
    uint64_t first = MIN(e->range.start, e->size) / e->segment_size;
    uint64_t end = DIV_ROUND_UP(MIN(e->range.end, e->size), e->segment_size);
    struct known_sums sums;
    int err = 0;

    file_lock(e->file);
    if (edit_shrinks(e))
        err = e->range.end ? ledger_audit(ledger) : 0;
    else if (end - first > MAX_SEGMENTS)
        err = ledger_audit(ledger);
    else
        for (uint64_t index = first ? first - 1 : 0; index < end && !err; index++)
            err = ledger_get(ledger, index, &sums);
    file_unlock(e->file);
    return err;
}

/* Makes the intent durable. */
static int cover(struct edit *e)
{
    struct volume *volume = e->handle->volume;
    struct file *file = e->file;
    bool resizes = e->truncates || e->range.end > e->size;
    bool appends = !edit_shrinks(e) && e->range.start >= e->size;
    uint64_t first = MIN(MIN(e->range.start, e->range.end), e->size);
    struct range needed = {ROUND_DOWN(first, e->segment_size),
                           resizes ? TO_THE_END : ROUND_UP(e->range.end, e->segment_size)};
    uint64_t padding = MAX(file->padding, e->segment_size), ticket = 0;
    struct range padded = {appends ? needed.start : ROUND_DOWN(needed.start, padding),
                           resizes ? TO_THE_END : ROUND_UP(needed.end, padding)};
    unsigned flags = 0;
    bool missed;

    if (file_is_provisional(file))
        return 0;

    file_lock(file);
    if (file->finding.state != STATE_OK) {
        /* An edge is good, or about to match its old sums: it is not being replaced. */
        uint64_t from =
            needed.start + (edge_find(e, needed.start / e->segment_size) ? e->segment_size : 0);
        uint64_t to =
            needed.end - (edge_find(e, needed.end / e->segment_size - 1) ? e->segment_size : 0);
        flags = ranges_overlap(&file->finding.ranges, from, to) ? COVER_REPLACES : 0;
        padded = needed;
    } else if ((appends || (e->truncates && e->range.end == 0)) && e->size <= WIDE_FILE_SIZE &&
               volume->store.trusts_ctime && e->before.birth && e->before.st.st_nlink == 1) {
        flags = COVER_WIDE;
    }
    file_unlock(file);

    int err =
        intent_cover_bytes(e->handle->node, file->id, needed, padded, flags, &ticket, &missed);
    if (!err && missed && !appends)
        file->padding = MIN(2 * padding, MAX_PADDING);
    return err ? err : catalog_wait(volume->catalog, ticket);
}

struct pieces {
    size_t count;
    struct span spans[MAX_SEGMENTS];
    uint64_t starts[MAX_SEGMENTS]; /* in the file */
};

static struct span *add_piece(struct pieces *pieces, uint64_t start, const void *data,
                              size_t length)
{
    pieces->starts[pieces->count] = start;
    pieces->spans[pieces->count] = (struct span){data, length};
    return &pieces->spans[pieces->count++];
}

static void sum_pieces(struct edit *e, struct pieces *pieces)
{
    pieces->count = 0;
    for (size_t i = 0; i < e->edge_count; i++) {
        struct edge *edge = &e->edges[i];
        if ((edge->patched = edge_is_patchable(e, edge)))
            continue;
        if (edit_shrinks(e))
            edge->length = e->range.end % e->segment_size;
        else
            edge_merge(e, edge);
        add_piece(pieces, edge->index * e->segment_size, edge->data, edge->length);
    }
    for (uint64_t at = e->range.start, next; e->data && at < e->range.end; at = next) {
        next = MIN(ROUND_UP(at + 1, e->segment_size), e->range.end);
        if (!edge_find(e, at / e->segment_size))
            add_piece(pieces, at, e->data + (at - e->range.start), next - at);
    }
    pipeline_run(e->handle->pipeline, e->handle->volume->settings.sums, pieces->spans,
                 pieces->count);

    for (const struct edge *edge = e->edges; edge < e->edges + e->edge_count; edge++)
        if (edge->patched)
            add_piece(pieces, edge->index * e->segment_size, NULL, edge->length)->sums =
                edge_patched_sums(e, edge);
}

/* A piece that starts inside a segment is appended: to the old tail, and zeros after it. */
static int record_piece(struct edit *e, uint64_t start, const struct span *span,
                        const struct known_sums *old_tail)
{
    struct ledger *ledger = &e->file->ledger;
    struct known_sums sums = {ledger->shared->sums, span->sums};
    uint64_t index = start / e->segment_size, segment_start = index * e->segment_size;

    if (start > segment_start) {
        struct known_sums whole =
            e->size > segment_start ? *old_tail : (struct known_sums){sums.known};
        known_extend(&whole, start - MAX(e->size, segment_start));
        known_append(&whole, &sums, span->size);
        sums = whole;
    }
    int err = ledger_set(ledger, index, &sums);
    if (!err && e->file->finding.state)
        err = finding_remove(e->file, segment_start, start + span->size, "rewritten");
    return err;
}

static int record_shrink(struct edit *e, const struct pieces *pieces)
{
    struct ledger *ledger = &e->file->ledger;
    struct known_sums tail = {ledger->shared->sums};

    if (pieces->count)
        tail.sums = pieces->spans[0].sums;
    int err = ledger_shrink(ledger, e->range.end, &tail);
    return err ? err : ledger_settle(ledger, true);
}

static int record_zeros(struct edit *e)
{
    uint64_t end = MIN(e->range.end, e->size);
    uint64_t from = DIV_ROUND_UP(e->range.start, e->segment_size);
    uint64_t to = end == e->size ? DIV_ROUND_UP(end, e->segment_size) : end / e->segment_size;

    if (from >= to)
        return 0;
    int err = ledger_set_zeros(&e->file->ledger, from, to);
    return err ? err
               : finding_remove(e->file, from * e->segment_size, to * e->segment_size, "rewritten");
}

static int record_content(struct edit *e, const struct pieces *pieces)
{
    struct ledger *ledger = &e->file->ledger;
    struct known_sums old_tail = ledger->record.tail;
    int err = e->range.end > e->size ? ledger_grow(ledger, e->range.end) : 0;

    if (!err && !e->data)
        err = record_zeros(e);
    for (size_t i = 0; i < pieces->count && !err; i++)
        err = record_piece(e, pieces->starts[i], &pieces->spans[i], &old_tail);
    return err || ledger->record.total.known ? err : ledger_settle(ledger, false);
}

static int record(struct edit *e)
{
    struct pieces pieces;

    sum_pieces(e, &pieces);
    file_lock(e->file);
    int err = edit_shrinks(e) ? record_shrink(e, &pieces) : record_content(e, &pieces);
    if (!err && e->truncates)
        err = finding_remove(e->file, e->range.end, TO_THE_END, "rewritten");
    file_unlock(e->file);
    return err;
}

/*
 * A short write can end inside a segment that it meant to fill, whose old bytes were therefore not
 * read. Only the disk knows what that segment holds now.
 */
static int record_write(struct edit *e)
{
    uint64_t end = e->range.end, last = ROUND_DOWN(end, e->segment_size);

    if (end == last || end >= e->size || edit_shrinks(e) || edge_find(e, end / e->segment_size))
        return record(e);

    e->range.end = MAX(last, e->range.start);
    int err = record(e);
    return err ? err : resum(e->handle, (struct range){last, end}, false);
}

/* fallocate() can fail with part of its work done. */
static int record_failure(struct edit *e, int err)
{
    bool untouched = err == -EOPNOTSUPP || err == -EINVAL || err == -EFBIG || err == -EPERM;
    struct inode inode;

    if (e->data || untouched)
        return 0;
    if ((err = handle_stat(e->handle, &inode)))
        return err;
    if (e->range.start >= e->size && (uint64_t)inode.st.st_size > e->size && !e->truncates) {
        e->range.end = (uint64_t)inode.st.st_size; /* only zeros were added */
        return record(e);
    }
    if (inode.st.st_size != e->before.st.st_size)
        return resum(e->handle, (struct range){MIN(e->range.start, e->range.end), TO_THE_END},
                     false);
    if (e->truncates || e->range.start >= e->size)
        return 0;
    return resum(e->handle, (struct range){e->range.start, MIN(e->range.end, e->size)}, false);
}

static void restamp(struct edit *e)
{
    struct inode after;

    if (handle_stat(e->handle, &after))
        return; /* at worst, later rot is called `modified` */
    file_lock(e->file);
    file_changed(e->file, e->handle->node, &e->before, &after);
    if (after.st.st_size == 0)
        e->file->ledger.record.flags &= ~(unsigned)RECORD_TOUCHED;
    file_unlock(e->file);
}

/* Fits the edit to the file as it is. Returns whether it changes any byte or the size. */
static bool fit(struct edit *e)
{
    bool zeroes = e->mode & (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE);

    if (e->truncates) {
        e->range.start = e->size;
        return e->range.end != (uint64_t)e->before.st.st_size || e->range.end != e->size ||
               (e->size == 0 && file_has_finding(e->file));
    }
    if (e->appends && e->range.start != e->size &&
        (e->handle->cache_is_stale || e->file->forgotten)) {
        e->range = (struct range){e->size, e->size + (e->range.end - e->range.start)};
        e->handle->node->seen = 0; /* the kernel may have cached the bytes at the old offset */
    }
    if (!e->data) {
        e->range.start = zeroes ? MIN(e->allocation.start, e->size) : e->size;
        e->range.end =
            e->mode & FALLOC_FL_KEEP_SIZE ? MIN(e->allocation.end, e->size) : e->allocation.end;
    }
    return e->range.start < e->range.end;
}

static int prepare(struct edit *e)
{
    int err = edges_load(e);

    if (!err)
        err = load_sums(e);
    return err ? err : cover(e);
}

/*
 * A local store does this by itself. mergerfs keeps the bits, or refuses the change for their sake.
 * If the daemon may not clear them either, the store's rule stands.
 */
static void clear_set_id(const struct edit *e)
{
    mode_t mode = e->before.st.st_mode;
    bool set_id = mode & S_ISUID || (mode & S_ISGID && mode & S_IXGRP);

    if (set_id && !node_is_local(e->handle->node) && (e->caller ? e->caller->uid : geteuid()) != 0)
        fd_clear_set_id(e->handle->loan.fd);
}

static int edit_locked(struct edit *e)
{
    int err = handle_stat(e->handle, &e->before);

    if (err)
        return err;
    file_lock(e->file);
    e->size = e->file->ledger.record.stamp.size;
    if (!e->truncates || e->range.end > 0)
        err = finding_observe(e->file, &e->before);
    file_unlock(e->file);

    e->edge_count = 0;
    bool changes = !err && fit(e);
    if (err || (err = changes ? prepare(e) : intent_await_stamp(e->file)))
        return err;

    clear_set_id(e);
    caller_enter(e->caller);
    err = e->perform(e);
    caller_leave(e->caller);
    checkpoint_include(e->handle->node);

    int unrecorded = !changes ? 0 : err ? record_failure(e, err) : record_write(e);
    if (unrecorded)
        return volume_fail(e->handle->volume, unrecorded, "cannot record a change to a file");
    restamp(e);
    return err;
}

static enum demand demand_of(const struct edit *e, uint64_t end)
{
    if (end > file_size(e->file))
        return DEMAND_GROW;
    if (e->truncates)
        return DEMAND_FREE;

    /* Filling a hole takes room too. The disk is asked only when that would be refused. */
    if (end == 0 || !catalog_admit(e->handle->volume->catalog, DEMAND_GROW))
        return DEMAND_CHANGE;
    uint64_t start = e->data ? e->range.start : e->allocation.start;
    off_t hole = lseek(e->handle->loan.fd, (off_t)start, SEEK_HOLE);
    return hole >= 0 && (uint64_t)hole < end ? DEMAND_GROW : DEMAND_CHANGE;
}

static int edit(struct edit *e, uint64_t end)
{
    struct handle *handle = e->handle;
    struct change change;
    int tries = 0;

    e->file = handle->file;
    e->segment_size = handle->volume->settings.segment_size;
    if (end > TO_THE_END - MAX_PADDING)
        return -EFBIG;

    ssize_t err = change_begin(handle->volume, demand_of(e, end), &change);
    if (err)
        return (int)err;
    do {
        pthread_rwlock_wrlock(&e->file->io);
        err = edit_locked(e);
        pthread_rwlock_unlock(&e->file->io);
    } while (adopt_and_retry(handle, &err, &tries));
    change_end(&change);
    if (e->buffer)
        pipeline_put_buffer(handle->pipeline, e->buffer);
    return (int)err;
}

static int perform_write(struct edit *e)
{
    uint64_t at = e->range.start;
    ssize_t count = 0;

    while (at < e->range.end) {
        count = pwrite(e->handle->loan.fd, e->data + (at - e->range.start), e->range.end - at,
                       (off_t)at);
        if (count > 0)
            at += (uint64_t)count;
        else if (count == 0 || errno != EINTR)
            break;
    }
    if (at == e->range.start)
        return count ? -errno : -EIO;
    e->range.end = at;
    e->written = at - e->range.start;
    return 0;
}

ssize_t handle_write(struct handle *handle, uint64_t offset, size_t length, const void *data,
                     bool appends, const struct caller *caller)
{
    struct range range = {offset, offset + MIN(length, HANDLE_MAX_IO)};
    struct edit e = {handle, caller, perform_write, range, data, .appends = appends};
    int err = length ? edit(&e, e.range.end) : 0;

    return err ? err : (ssize_t)e.written;
}

static int perform_truncate(struct edit *e)
{
    return sys_result(ftruncate(e->handle->loan.fd, (off_t)e->range.end));
}

int handle_truncate(struct handle *handle, uint64_t size, const struct caller *caller)
{
    struct edit e = {handle, caller, perform_truncate, .range.end = size, .truncates = true};

    return edit(&e, size);
}

static int perform_allocate(struct edit *e)
{
    return sys_result(fallocate(e->handle->loan.fd, e->mode, (off_t)e->allocation.start,
                                (off_t)(e->allocation.end - e->allocation.start)));
}

int handle_allocate(struct handle *handle, int mode, uint64_t offset, uint64_t length,
                    const struct caller *caller)
{
    struct edit e = {handle, caller, perform_allocate, .mode = mode,
                     .allocation = {offset, offset + length}};

    if (mode & ~(FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE))
        return -EOPNOTSUPP;
    return edit(&e, mode & FALLOC_FL_PUNCH_HOLE ? 0 : e.allocation.end);
}
