#include "fs/volume/content/inside.h"

bool handle_claim(struct handle *handle, int64_t run, bool resume, uint64_t *offset)
{
    struct pass pass = {run};

    /* A huge file that is edited daily would otherwise take every night's whole budget. */
    bool first = file_begin_pass(handle->file, &pass, resume, !handle->adopted, offset);
    if (first)
        handle->pass = pass;
    return first;
}

void handle_advance(struct handle *handle, uint64_t offset)
{
    file_advance_pass(handle->file, &handle->pass, offset);
}

void handle_give_up(struct handle *handle)
{
    file_end_pass(handle->file, &handle->pass, false);
}

/* Advances `offset` over segments that are holes on the disk, and not data in the record. */
static int pass_hole(struct handle *handle, uint64_t *offset)
{
    struct file *file = handle->file;
    struct sighting sighting = {file_view(file).record.stamp};
    uint64_t size = sighting.recorded.size, from = *offset / handle->segment_size, to;
    uint64_t data = disk_next_data(handle->backing.fd, *offset, TO_THE_END);
    int err = handle_look(handle, &sighting.inode);

    if (err)
        return err;

    uint64_t disk_size = (uint64_t)sighting.inode.st.st_size;
    struct range bad = file_next_bad(file, *offset);
    data = MIN(MIN(data, MAX(*offset, disk_size)), bad.start);
    err = file_find_segment(file, from, data >= size ? TO_THE_END : data / handle->segment_size,
                            (struct sought){.data = true}, &to);
    if (!err && to > from) {
        err = handle_learns(handle) ? file_learn_hole(file, &sighting, from, to) : 0;
        *offset = to * handle->segment_size;
    }
    /* What a file has lost to an outside truncation is in its finding already. */
    if (*offset >= disk_size && bad.start <= *offset && bad.end >= size)
        *offset = TO_THE_END;
    return err;
}

int handle_next_slice(struct handle *handle, uint64_t offset, struct range *slice)
{
    const struct stat *st = &handle->opened.st;
    int err = 0;

    file_begin_reading(handle->file);
    uint64_t size = file_size(handle->file);
    if (offset < size && !handle->digesting.stream &&
        (st->st_blocks * 512 < st->st_size || offset >= (uint64_t)st->st_size))
        err = pass_hole(handle, &offset);
    file_end_access(handle->file);

    offset = MIN(offset, size);
    *slice = (struct range){
        offset, MIN(MIN(offset + HANDLE_MAX_IO, size), ROUND_UP(offset + 1, STRIPE_SIZE))};
    return err;
}

uint64_t handle_recorded_data(struct handle *handle, uint64_t offset)
{
    uint64_t index, size = file_size(handle->file);
    int err = file_find_segment(handle->file, offset / handle->segment_size, TO_THE_END,
                                (struct sought){.data = true}, &index);

    return err ? offset : MIN(MAX(offset, index * handle->segment_size), size);
}

/* Which slices of a range are to be checked, and what becomes of them. */
struct sweep {
    const struct sought *only; /* unless NULL, skip to segments that are as sought */
    const struct cancel *cancel;
    slice_visitor *visit;
    void *context;
};

static int next_of_sweep(struct handle *handle, const struct sweep *sweep, uint64_t end,
                         struct range *slice)
{
    uint64_t offset = slice->end, index = offset / handle->segment_size;
    int err = sweep->only
                  ? file_find_segment(handle->file, index, DIV_ROUND_UP(end, handle->segment_size),
                                      *sweep->only, &index)
                  : 0;

    offset = MAX(offset, index * handle->segment_size);
    *slice = (struct range){end, end};
    if (!err && offset < end)
        err = handle_next_slice(handle, offset, slice);
    slice->end = MIN(slice->end, end);
    return err || slice->start >= slice->end ? err : cancel_check(sweep->cancel);
}

static int run_sweep(struct handle *handle, struct range range, struct sweep sweep)
{
    uint8_t *buffer = NULL;
    struct range slice = {.end = range.start};
    int err;

    for (;;) {
        err = next_of_sweep(handle, &sweep, range.end, &slice);
        if (err || slice.start >= slice.end)
            break;
        buffer = buffer ? buffer : pipeline_get_buffer(handle->pipeline);
        err = handle_verify(handle, slice, buffer, NULL);
        if (!err && sweep.visit)
            err = sweep.visit(sweep.context, slice, buffer + slice.start % handle->segment_size);
        if (err)
            break;
    }
    if (buffer)
        pipeline_put_buffer(handle->pipeline, buffer);
    return err;
}

int handle_verify_range(struct handle *handle, struct range range, const struct cancel *cancel,
                        slice_visitor *visit, void *context)
{
    return run_sweep(handle, range, (struct sweep){NULL, cancel, visit, context});
}

/* All that is recorded has been checked since the inode was as `before`. */
static int vouch(struct handle *handle, const struct inode *before)
{
    struct inode now;

    file_begin_reading(handle->file);
    int err = handle_stat(handle, &now);
    if (!err && stamp_equal(stamp_of(before), stamp_of(&now)))
        file_vouch(handle->file, &now);
    file_end_access(handle->file);
    return err || !node_alias(handle->node)
               ? err
               : bind_alias(handle->content->binder, handle->node, NULL);
}

static int stop_at_damage(void *handle, struct range slice, void *data)
{
    (void)data;
    return file_next_bad(handle_file(handle), slice.start).start < slice.end ? -EDAMAGE : 0;
}

int handle_recheck_finding(struct handle *handle, const struct cancel *cancel)
{
    struct range bad = {0};
    int err = 0;

    while (!err && (bad = file_next_bad(handle->file, bad.end)).start != TO_THE_END)
        err = run_sweep(handle, bad, (struct sweep){NULL, cancel, stop_at_damage, handle});
    return err || !file_view(handle->file).condition.finding ? err : -EDAMAGE;
}

int handle_prove(struct handle *handle, const struct cancel *cancel)
{
    struct sought recorded = {.recorded = true};
    struct range all = {0, TO_THE_END};
    struct inode inode;
    int err = handle_stat(handle, &inode);

    if (err || !(file_is_in_doubt(handle->file, &inode) || file_has_inherited(handle->file)))
        return err;

    /* What was wrong last time most likely still is, which saves reading the rest. */
    err = handle_recheck_finding(handle, cancel);
    if (!err)
        err = run_sweep(handle, all, (struct sweep){&recorded, cancel, stop_at_damage, handle});
    if (!err && file_view(handle->file).condition.finding)
        err = -EDAMAGE;
    return err ? err : vouch(handle, &inode);
}

int handle_follow_edit(struct handle *handle, const struct cancel *cancel)
{
    return file_is_adoptable(handle->file, &handle->opened)
               ? handle_verify_range(handle, (struct range){0, TO_THE_END}, cancel, NULL, NULL)
               : 0;
}

/* The second mtime is that of a file that was touched outside, and has been vouched for since. */
bool handle_was_written_since(struct handle *handle, int64_t mtime)
{
    int64_t now = file_view(handle->file).record.stamp.mtime;

    return now != mtime && now != stamp_of(&handle->opened).mtime;
}

int handle_fill(struct handle *handle, struct range range, enum sum_id id,
                const struct cancel *cancel)
{
    struct sought lacking = {.lacking = SUM_BIT(id)};
    int err = catalog_admit(home_catalog(handle->content->home), DEMAND_CHANGE);

    /* A segment that has one sum may gain another in any case, since that one vouches for it. */
    if (!err && !file_view(handle->file).record.total.known)
        err = handle_prove(handle, cancel);
    range.start = ROUND_DOWN(range.start, handle->segment_size);
    return err ? err : run_sweep(handle, range, (struct sweep){&lacking, cancel});
}

ssize_t handle_read_unchecked(struct handle *handle, uint64_t offset, size_t length, void *buffer,
                              struct ranges *lost)
{
    file_begin_reading(handle->file);
    ssize_t count = disk_read_sectors(&handle->backing, buffer, length, offset, lost);
    file_end_access(handle->file);
    return count;
}

/* A repair was cut short, with all its bytes written. */
static void finish_mending(struct handle *handle)
{
    struct home *home = handle->content->home;
    struct inode inode;

    file_begin_writing(handle->file);
    bool as_checked =
        !handle_stat(handle, &inode) && stamp_equal(stamp_of(&inode), stamp_of(&handle->opened));
    if (as_checked && !home_is_read_only(home) && !mend_mtime(handle->file, handle->backing.fd) &&
        !handle_stat(handle, &handle->opened)) {
        file_notice(handle->file, &handle->opened); /* until the pass has vouched for it */
        file_after_change(handle->file, &handle->opened);
    }
    file_note(handle->file, NOTE_MENDED);
    file_end_access(handle->file);
}

bool pass_is_current(const struct handle *handle)
{
    const struct pass *pass = &handle->pass;

    return pass->begun >= pass->run || stamp_of(&handle->opened).ctime / NS_PER_US < pass->begun;
}

/* All of the file has been checked. An alias that this puts right is not the pass's concern. */
static int vouch_for_pass(struct handle *handle)
{
    struct file_view view = file_view(handle->file);
    bool as_recorded = stamp_equal(view.record.stamp, stamp_of(&handle->opened)) &&
                       view.condition.flags & RECORD_PRISTINE;
    bool due = !as_recorded && !view.condition.finding && pass_is_current(handle);
    int err = due ? vouch(handle, &handle->opened) : 0;

    return err == -ESTALE ? 0 : err;
}

/* Whether the record lacks sums that it could learn now. */
static bool can_learn_more(struct handle *handle)
{
    struct file_view view = file_view(handle->file);
    struct inode inode;

    return handle_learns(handle) && !view.record.total.known &&
           (!view.condition.finding || handle->adopted) && !handle_stat(handle, &inode) &&
           !file_is_in_doubt(handle->file, &inode);
}

bool handle_wants_second_pass(struct handle *handle)
{
    bool incomplete = !file_view(handle->file).record.total.known;

    return incomplete && !handle->adopted && !vouch_for_pass(handle) && can_learn_more(handle);
}

int handle_conclude(struct handle *handle, const struct cancel *cancel)
{
    struct condition condition = file_view(handle->file).condition;

    if (!condition.finding && condition.flags & RECORD_MENDING)
        finish_mending(handle);

    int err = vouch_for_pass(handle);
    if (!err && can_learn_more(handle))
        err = handle_fill(handle, (struct range){0, TO_THE_END}, SUM_CRC32, cancel);

    int unsettled = file_end_pass(handle->file, &handle->pass, !err);
    return err ? err : unsettled;
}
