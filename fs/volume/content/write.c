/*
 * Changing a file's content. Every change takes the same steps, as the file's one writer:
 *
 *  1. Read and check its edges.
 *  2. Make its intent durable.
 *  3. Change the disk.
 *  4. Sum what was written, from the caller's bytes and the edges', never from a second read.
 *
 * A change that replaces damaged bytes takes two more precautions. Its intent says what it will
 * leave, for reconcile.h. And it is synced before its bytes leave the finding, or a power cut could
 * bring the old ones back as good.
 *
 * A change that would keep bad bytes is refused, since new sums would make those the truth. Where a
 * rule allows it all the same, the old sums stay, and so the file is wrong until it matches them.
 */
#include <fcntl.h>
#include <unistd.h>

#include "fs/volume/content/edit.h"
#include "fs/volume/store/set_id.h"

/* Leaves room to round an end up. */
#define MAX_SIZE (TO_THE_END - 64 * MIB)

static bool empties(const struct edit *e)
{
    return e->truncates && e->asked.end == 0;
}

static bool only_appends(const struct edit *e)
{
    return e->range.start >= e->old_size;
}

/* A write that appends goes to the true end, if the kernel may have been wrong about that. */
static void aim(struct edit *e, uint64_t size, bool may_have_moved)
{
    e->old_size = size;
    e->range = e->asked;
    if (e->appends && e->asked.start != size && (may_have_moved || e->handle->cache_is_stale)) {
        e->range = (struct range){size, size + (e->asked.end - e->asked.start)};
        node_set_seen(e->handle->node, 0); /* it may have cached the bytes at the old offset */
    }
}

/* Fits the edit to the file as it is. Returns whether it changes any byte or the size. */
static bool fit(struct edit *e, const struct file_view *view)
{
    uint64_t size = view->record.stamp.size;

    aim(e, size, file_was_forgotten(e->handle->file));
    if (e->truncates) {
        e->range.start = MIN(size, e->asked.end);
        e->new_size = e->asked.end;
        return e->new_size != size || e->new_size != (uint64_t)e->before.st.st_size ||
               (size == 0 && view->condition.finding);
    }
    if (!e->data) {
        bool zeroes = e->mode & (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE);
        e->range.start = zeroes ? MIN(e->asked.start, size) : size;
        e->range.end = e->mode & FALLOC_FL_KEEP_SIZE ? MIN(e->asked.end, size) : e->asked.end;
    }
    e->new_size = MAX(size, e->range.end);
    return e->range.start < e->range.end;
}

/* The segments that it may change. */
static struct range reach_of(const struct edit *e)
{
    uint32_t segment_size = e->handle->segment_size;
    bool resizes = e->truncates || e->new_size != e->old_size;

    return (struct range){ROUND_DOWN(MIN(e->range.start, e->old_size), segment_size),
                          resizes ? TO_THE_END : ROUND_UP(e->range.end, segment_size)};
}

/* Meets any damage in the sums that the edit will change now, while it can still be refused. */
static int load_sums(const struct edit *e)
{
    uint32_t segment_size = e->handle->segment_size;
    uint64_t first = MIN(e->range.start, e->old_size) / segment_size;
    uint64_t end = DIV_ROUND_UP(MIN(e->range.end, e->old_size), segment_size);
    struct segment segments[MAX_SEGMENTS + 1];

    if (empties(e))
        return 0;
    if (e->new_size < e->old_size || end - first > MAX_SEGMENTS)
        return file_audit(e->handle->file);
    first -= first > 0;
    return file_get_segments(e->handle->file, first, end - first, segments);
}

/* Recovery can find these by size and ctime alone. */
static bool may_go_under_wide_intent(const struct edit *e)
{
    return (only_appends(e) || empties(e)) && e->old_size <= WIDE_FILE_SIZE &&
           home_store(e->handle->content->home)->trusts_ctime && e->before.birth &&
           e->before.st.st_nlink == 1;
}

static int prepare(struct edit *e, bool *over_damage)
{
    struct file *file = e->handle->file;
    struct byte_cover cover = {.needed = reach_of(e), .may_be_wide = may_go_under_wide_intent(e)};
    AUTO_FREE char *outcome_text = NULL;
    int err = edit_load_edges(e);

    if (!err)
        err = load_sums(e);
    if (!err && e->leaves_damage)
        err = file_mark_overwritten(file, false);
    if (err)
        return err;

    *over_damage = empties(e) ? file_view(file).condition.finding
                              : file_next_bad(file, cover.needed.start).start < cover.needed.end;
    if (*over_damage) {
        struct outcome outcome;
        edit_foresee(e, &outcome);
        outcome_text = outcome_encode(&outcome);
    }
    cover.outcome = outcome_text;
    return file_cover_bytes(file, e->handle->node, cover, only_appends(e));
}

static int record(struct edit *e)
{
    struct piece pieces[MAX_SEGMENTS];
    struct written written = {e->new_size, e->range, e->data, pieces,
                              .pipeline = e->handle->content->pipeline};

    written.count = edit_sum_pieces(e, pieces);
    return file_written(e->handle->file, &written);
}

/*
 * A short write can end inside a segment that it meant to fill, whose old bytes were therefore not
 * read. Only the disk knows what that segment holds now.
 */
static int record_success(struct edit *e)
{
    struct range last = {ROUND_DOWN(e->range.end, e->handle->segment_size), e->range.end};

    if (last.start == last.end || last.end >= e->old_size ||
        edit_find_edge(e, last.start / e->handle->segment_size))
        return record(e);

    e->range.end = MAX(last.start, e->range.start);
    int err = record(e);
    return err ? err : reconcile(e->handle, last, NULL, true);
}

/*
 * A failed write has done nothing, but another call may have done part of its work. The edges were
 * good a moment ago, and anything past the old end is the call's own. A segment between them counts
 * as changed only if it is all zeros, since it may have been rotten all along.
 */
static int record_failure(struct edit *e, int err)
{
    uint32_t segment_size = e->handle->segment_size;
    struct outcome outcome;
    struct inode inode;

    if (e->data || err == -EOPNOTSUPP || err == -EINVAL || err == -EFBIG || err == -EPERM)
        return 0;
    err = handle_stat(e->handle, &inode);
    if (err)
        return err;

    uint64_t size = (uint64_t)inode.st.st_size;
    if (e->truncates)
        return size == e->new_size && size != (uint64_t)e->before.st.st_size ? record(e) : 0;
    if (size > e->old_size)
        err = file_written(e->handle->file, &(struct written){size});
    if (err || only_appends(e))
        return err;

    edit_foresee(e, &outcome);
    err = reconcile(e->handle, e->range, &outcome, false);
    for (size_t i = 0; i < e->edge_count && !err; i++) {
        uint64_t start = e->edges[i].index * segment_size;
        err = reconcile(e->handle, (struct range){start, start + 1}, NULL, true);
    }
    return err;
}

static int perform(struct edit *e)
{
    struct node *node = e->handle->node;
    struct caller *caller = e->caller;
    bool set_id = has_set_id(&e->before);

    /* Groups cost a read of /proc, and decide only whether a set-gid bit stays. */
    if (caller && caller->load_groups && e->before.st.st_mode & S_ISGID)
        caller->load_groups(caller);
    if (set_id)
        node_begin_mode_change(node);
    if (set_id && set_id_must_go(&e->before, SET_ID_WRITE, caller ? caller->uid : geteuid()))
        set_id_clear(e->handle->backing.fd); /* if the daemon may not, the store's rule stands */

    caller_enter(caller);
    int err = e->perform(e);
    caller_leave(caller);
    if (set_id)
        node_end_mode_change(node);
    return err;
}

static bool is_refusal(ssize_t err)
{
    return err == -EDAMAGE || err == -EIGNORED;
}

/* There is no record, or it cannot follow. To that, the edit is like one made outside the mount. */
static int edit_past_record(struct edit *e)
{
    struct handle *handle = e->handle;
    struct inode after;
    int err = file_has_record(handle->file) ? file_mark_overwritten(handle->file, true) : 0;

    if (err)
        return err;
    aim(e, (uint64_t)e->before.st.st_size, node_changed_while_open(handle->node, &e->before));
    e->leaves_damage = true;
    file_new_version(handle->file);
    err = perform(e);
    if (!handle_stat(handle, &after))
        node_follow_seen(handle->node, &e->before, &after);
    return err;
}

/* Returns whether it changes any byte or the size, or why it may not go ahead. */
static int plan(struct edit *e, bool *over_damage)
{
    struct file *file = e->handle->file;
    int err = empties(e) ? 0 : file_observe(file, &e->before);

    if (!err)
        err = file_before_change(file, &e->before);
    if (err)
        return err;

    struct file_view view = file_view(file);
    bool changes = fit(e, &view);
    err = changes ? prepare(e, over_damage) : file_await_stamp(file, true);
    return err ? err : changes;
}

/* Its intent cannot tell recovery of a short write, or of bytes that were added to bad ones. */
static bool has_left_the_unforeseen(const struct edit *e)
{
    return e->data && (e->written < e->asked.end - e->asked.start ||
                       (e->leaves_damage && e->new_size > e->old_size));
}

static int edit_locked(struct edit *e)
{
    struct handle *handle = e->handle;
    struct file *file = handle->file;
    bool over_damage = false;
    struct inode after;
    int err = handle_look(handle, &e->before);

    if (err)
        return err;

    int changes = file_has_record(file) ? plan(e, &over_damage) : 0;
    if (!file_has_record(file) || (e->insists && is_refusal(changes)))
        return edit_past_record(e);
    if (changes < 0)
        return changes;
    if (changes && !only_appends(e))
        file_new_version(file);
    node_set_whole_size(handle->node, 0);
    err = perform(e);
    journal_include(handle->content->journal, handle->node);

    int unrecorded = over_damage ? handle_sync(handle, true) : 0;
    if (changes && (!unrecorded || unrecorded == -EINVAL))
        unrecorded = err ? record_failure(e, err) : record_success(e);
    if (unrecorded)
        return home_fail(handle->content->home, unrecorded, "cannot record a change to a file");
    if (over_damage && has_left_the_unforeseen(e))
        file_outlast_crash(file);
    if (!handle_stat(handle, &after)) { /* or at worst, later rot is called `modified` */
        file_after_change(file, &after);
        node_follow_seen(handle->node, &e->before, &after);
    }
    return err;
}

static enum demand demand_of(const struct edit *e, uint64_t end)
{
    struct handle *handle = e->handle;

    if (end > handle_size(handle))
        return DEMAND_GROW;
    if (e->truncates)
        return DEMAND_FREE;

    /* Filling a hole takes room too. The disk is asked only when that would be refused. */
    if (end == 0 || !catalog_admit(home_catalog(handle->content->home), DEMAND_GROW))
        return DEMAND_CHANGE;

    off_t hole = lseek(handle->backing.fd, (off_t)e->asked.start, SEEK_HOLE);
    return hole >= 0 && (uint64_t)hole < end ? DEMAND_GROW : DEMAND_CHANGE;
}

static bool insist_and_retry(struct edit *e, ssize_t err)
{
    if (e->insists || !is_refusal(err))
        return false;
    e->insists = err == -EIGNORED || e->may_keep_any || file_action(e->handle->file) == ACTION_LOG;
    return e->insists;
}

/* It may have been the last write of a program that mends the file. If not, the finding says so. */
static void check_again(const struct edit *e)
{
    handle_check_size(e->handle);
    if (e->data)
        handle_verify_range(e->handle, e->range, NULL, NULL, NULL);
}

/* `end` is the size that the file may grow to. */
static int edit(struct edit *e, uint64_t end)
{
    struct handle *handle = e->handle;
    struct journal *journal = handle->content->journal;
    ssize_t err = end > MAX_SIZE ? -EFBIG : journal_admit(journal, demand_of(e, end));
    int tries = 0;

    assert(!node_alias(handle->node));
    if (err)
        return (int)err;
    do {
        file_begin_writing(handle->file); /* first, so that no checkpoint waits for a reader */
        struct change change = change_begin(journal);
        err = edit_locked(e);
        change_end(change);
        file_end_access(handle->file);
    } while (adopt_and_retry(handle, &err, &tries) ||
             heal_and_retry(handle, err, e->obstacle, &tries) || insist_and_retry(e, err));
    if (e->buffer)
        pipeline_put_buffer(handle->pipeline, e->buffer);
    if (!err && e->leaves_damage && !file_is_ignored(handle->file))
        check_again(e);
    return (int)err;
}

static int perform_write(struct edit *e)
{
    uint64_t at = e->range.start;
    ssize_t count = 0;

    while (at < e->range.end) {
        count = pwrite(e->handle->backing.fd, e->data + (at - e->range.start), e->range.end - at,
                       (off_t)at);
        if (count > 0)
            at += (uint64_t)count;
        else if (count == 0 || errno != EINTR)
            break;
    }
    if (at == e->range.start)
        return count ? -errno : -EIO;
    e->range.end = at;
    e->new_size = MAX(e->old_size, at);
    e->written = at - e->range.start;
    return 0;
}

/*
 * A mapping's pages come back whole. If damage has been served, they may hold some, which must not
 * pass for the program's own bytes. So each segment is checked first, as one that is partly kept.
 */
ssize_t handle_write(struct handle *handle, uint64_t offset, size_t length, const void *data,
                     enum write_kind kind, struct caller *caller)
{
    bool may_keep_any =
        kind == WRITE_MAPPED && file_has_record(handle->file) && handle_goes_by_disk(handle);
    uint64_t at = offset, end = offset + MIN(length, HANDLE_MAX_IO);
    int err = 0;

    for (bool goes_on = at < end; goes_on;) {
        struct range range = {at, may_keep_any ? MIN(ROUND_UP(at + 1, handle->segment_size), end)
                                               : end};
        struct edit e = {handle,
                         caller,
                         perform_write,
                         range,
                         (const uint8_t *)data + (at - offset),
                         .appends = kind == WRITE_AT_END,
                         .may_keep_any = may_keep_any};

        err = edit(&e, range.end);
        at += err ? 0 : e.written;
        goes_on = at == range.end && at < end;
    }
    if (at < offset + length)
        node_set_seen(handle->node, 0); /* the kernel cached the bytes before it asked */
    return err && at == offset ? err : (ssize_t)(at - offset);
}

static int perform_truncate(struct edit *e)
{
    return sys_result(ftruncate(e->handle->backing.fd, (off_t)e->asked.end));
}

int handle_truncate(struct handle *handle, uint64_t size, struct caller *caller)
{
    struct edit e = {handle, caller, perform_truncate, .asked.end = size, .truncates = true};

    return edit(&e, size);
}

/* A segment left half zeroed could not be told from a rotten one, so space is found first. */
static int perform_allocate(struct edit *e)
{
    const struct store *store = home_store(e->handle->content->home);
    off_t start = (off_t)e->asked.start, length = (off_t)(e->asked.end - e->asked.start);
    int fd = e->handle->backing.fd;

    if (e->mode & FALLOC_FL_ZERO_RANGE && store->zeroes_in_steps &&
        fallocate(fd, FALLOC_FL_KEEP_SIZE, start, length) < 0)
        return -errno;
    return sys_result(fallocate(fd, e->mode, start, length));
}

int handle_allocate(struct handle *handle, int mode, uint64_t offset, uint64_t length,
                    struct caller *caller)
{
    struct edit e = {handle, caller, perform_allocate, {offset, offset + length}, .mode = mode};

    if (mode & ~(FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE))
        return -EOPNOTSUPP;
    return edit(&e, mode & FALLOC_FL_PUNCH_HOLE ? 0 : e.asked.end);
}
