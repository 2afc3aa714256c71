/*
 * The checked read records what it sees: it learns sums, opens and closes findings, and adopts. An
 * onlooker's check may do none of that, so it has a path of its own, which only looks. It takes the
 * same care not to blame a file wrongly: writers are kept out, a segment that differs is read again
 * and summed on the CPU, and the catalog must be sound.
 */
#include "fs/jobs/onlooker/compare.h"

#include <fcntl.h>

#include "fs/volume/record/segments.h"
#include "fs/volume/store/descriptor.h"
#include "fs/volume/upkeep/upkeep.h"

#define MAX_SEGMENTS (HANDLE_MAX_IO / SEGMENT_SIZE_MIN)

struct comparing {
    struct volume *volume;
    struct file *file;
    struct backing backing;
    struct inode inode;
    struct file_view view;
    uint32_t segment_size;
    struct slice_verdict *verdict;
};

static void note_bad(struct comparing *c, enum state state, struct range range)
{
    if (!c->verdict->state || c->verdict->state == STATE_UNREADABLE)
        c->verdict->state = state;
    ranges_add(&c->verdict->bad, range.start, range.end);
}

static void note_difference(struct comparing *c, struct range range)
{
    struct stamp now = stamp_of(&c->inode), recorded = c->view.record.stamp;
    struct evidence evidence = {c->view.condition,
                                now.size == recorded.size && now.mtime == recorded.mtime,
                                hint_equal(c->view.record.hint, hint_of(&c->inode))};
    bool is_rot =
        evidence_judge(&evidence) == FOUND_CORRUPT || c->view.condition.flags & RECORD_ROTTEN;

    if (file_is_adoptable(c->file, &c->inode))
        c->verdict->unchecked = true;
    else
        note_bad(c, is_rot ? STATE_CORRUPT : STATE_MODIFIED, range);
}

static bool matches(const struct comparing *c, struct sums sums, const struct segment *segment)
{
    return !known_differ(&(struct known_sums){file_sums(c->file), sums}, &segment->sums);
}

static int look_again(struct comparing *c, struct range range, const struct segment *segment,
                      uint8_t *buffer)
{
    size_t size = range.end - range.start;
    ssize_t count = disk_read_uncached(&c->backing, buffer, size, range.start);

    if (count < 0 && !is_media_error(count))
        return (int)count;
    if ((size_t)count == size &&
        matches(c, sums_compute(file_sums(c->file), buffer, size), segment))
        return 0;

    int err = store_stat(c->backing.store, c->backing.fd, "", &c->inode); /* edited just now? */
    if (!err && count < 0)
        note_bad(c, STATE_UNREADABLE, range);
    else if (!err)
        note_difference(c, range);
    return err;
}

static int compare_segments(struct comparing *c, struct range slice, uint8_t *buffer)
{
    size_t length = slice.end - slice.start, count = DIV_ROUND_UP(length, c->segment_size);
    struct segment segments[MAX_SEGMENTS];
    struct span spans[MAX_SEGMENTS];
    int err = file_get_segments(c->file, slice.start / c->segment_size, count, segments);
    bool is_read =
        !err && disk_read_uncached(&c->backing, buffer, length, slice.start) == (ssize_t)length;

    for (size_t i = 0, at = 0; i < count; i++, at += c->segment_size)
        spans[i] = (struct span){buffer + at, MIN(c->segment_size, length - at)};
    if (is_read)
        pipeline_run(volume_pipeline(c->volume), file_sums(c->file), spans, count);
    for (size_t i = 0; i < count && !err; i++) {
        uint64_t start = slice.start + i * c->segment_size;
        c->verdict->unchecked |= !(segments[i].sums.known & file_sums(c->file));
        if (!is_read || !matches(c, spans[i].sums, &segments[i]))
            err = look_again(c, (struct range){start, start + spans[i].size}, &segments[i], buffer);
    }
    return err;
}

/* Moves `offset` past what is a hole on the disk, and has the sums of zeros in the record. */
static int pass_hole(struct comparing *c, uint64_t *offset, uint64_t size)
{
    uint64_t data = MIN(disk_next_data(c->backing.fd, *offset, size), size);
    uint64_t from = *offset / c->segment_size, to = from;
    int err =
        data / c->segment_size <= from
            ? 0
            : file_find_segment(c->file, from, data / c->segment_size,
                                (struct sought){.data = true, .lacking = SUM_BIT(SUM_CRC32)}, &to);

    *offset = to * c->segment_size;
    return err;
}

static int compare_bytes(struct comparing *c, uint64_t offset, uint64_t size)
{
    struct pipeline *pipeline = volume_pipeline(c->volume);
    struct range slice = {offset};
    int err = pass_hole(c, &slice.start, size);

    slice.end = MIN(slice.start + HANDLE_MAX_IO, size);
    if (!err && slice.start < slice.end) {
        void *buffer = pipeline_get_buffer(pipeline);
        err = compare_segments(c, slice, buffer);
        pipeline_put_buffer(pipeline, buffer);
    }
    c->verdict->bytes = slice.end - offset;
    c->verdict->next = slice.end < size ? slice.end : TO_THE_END;
    return err;
}

/* What is known before a byte is read. A lost row of sums would pass for a hole. */
static int begin(struct comparing *c)
{
    if (c->view.condition.flags & RECORD_EXPECTED) { /* it has no segments to compare */
        struct file_status status = file_status(c->file);
        c->verdict->state = status.finding.state;
        c->verdict->bad = status.finding.ranges;
    }
    c->verdict->maybe_cached = !c->backing.honours_direct && !disk_get_past_cache(&c->backing);
    return file_audit(c->file);
}

/* As one of the file's readers. */
static int compare(struct comparing *c, uint64_t offset)
{
    int err = store_stat(c->backing.store, c->backing.fd, "", &c->inode);

    c->view = file_view(c->file);
    c->verdict->finding = c->view.condition.finding;
    c->backing.honours_direct = c->inode.honours_direct;
    if (!err)
        err = content_refuse_in_transit(volume_upkeep(c->volume)->content, c->file, c->backing.fd,
                                        "", &c->inode);
    if (!err && !offset)
        err = begin(c);
    if (err || c->view.condition.flags & RECORD_EXPECTED)
        return err;

    uint64_t recorded = c->view.record.stamp.size, size = (uint64_t)c->inode.st.st_size;
    if (c->view.knows_nothing && (size || recorded)) {
        c->verdict->unchecked = true;
        return 0;
    }
    if (size != recorded)
        note_difference(c, (struct range){MIN(size, recorded), MAX(size, recorded)});

    uint64_t end = size >= recorded ? recorded : MIN(ROUND_UP(size, c->segment_size), recorded);
    return offset < end ? compare_bytes(c, offset, end) : 0;
}

int compare_slice(struct volume *volume, struct file *file, int path_fd, uint64_t offset,
                  struct slice_verdict *verdict)
{
    AUTO_CLOSE int fd = fd_reopen_quietly(path_fd, O_RDONLY);
    struct comparing c = {volume,
                          file,
                          {home_store(volume_upkeep(volume)->home), fd},
                          .segment_size = volume_info(volume).segment_size,
                          .verdict = verdict};

    *verdict = (struct slice_verdict){.next = TO_THE_END};
    if (fd < 0 || volume_failure(volume)) /* then sums and files may have parted */
        return fd < 0 ? fd : -EIO;
    file_begin_reading(file);
    int err = compare(&c, ROUND_DOWN(offset, c.segment_size));
    file_end_access(file);
    return err;
}
