/*
 * A record's digests. Any change to the file drops them, since they cannot be patched. They come
 * back from a checked read of all of it, or with no read at all from a writer that fills it in
 * order.
 *
 * For that a file that is empty gets a stream. While it has one, the file is the stream's bytes
 * and then only zeros. So a copy that sets the size first, or skips holes, keeps it too.
 */
#include "fs/volume/record/inside.h"

/* Zeros cost a writer nothing, but the stream as much as data. Data earns them, up to a limit. */
#define ZEROS_AT_FIRST (64 * MIB)
#define ZEROS_MAX (256 * MIB)

struct fixity record_fixity(const struct file *file)
{
    const struct record *record = &file->ledger.record;

    return (struct fixity){!(record->flags & RECORD_EXPECTED), record->stamp.size,
                           record_checksums(record)};
}

static void end_stream(struct file *file)
{
    stream_close(file->stream);
    file->stream = NULL;
}

static void forget_digests(struct file *file)
{
    struct record *record = &file->ledger.record;

    if (record->digests.known && !(record->flags & RECORD_EXPECTED)) {
        record->digests.known = 0;
        file->ledger.dirty = true;
    }
}

void record_drop_digests(struct file *file)
{
    end_stream(file);
    forget_digests(file);
}

static void begin_stream(struct file *file, struct pipeline *pipeline)
{
    checksum_set set = home_settings(file->files->home)->digests;

    end_stream(file);
    file->stream = set ? stream_open(set, pipeline) : NULL;
    file->zeros_allowed = ZEROS_AT_FIRST;
}

/* False, having ended the stream, if it cannot go on from `offset`. */
static bool advance_stream(struct file *file, uint64_t offset)
{
    uint64_t reached = stream_size(file->stream);

    if (offset < reached || offset - reached > file->zeros_allowed) {
        end_stream(file);
        return false;
    }
    file->zeros_allowed -= offset - reached;
    return !stream_add_zeros(file->stream, offset - reached, NULL);
}

void record_follow_writer(struct file *file, const struct written *written, uint64_t old_size)
{
    struct range range = written->range;

    forget_digests(file);
    if (old_size == 0)
        begin_stream(file, written->pipeline);
    if (!file->stream)
        return;
    if (range.start < stream_size(file->stream)) {
        end_stream(file);
    } else if (written->data && advance_stream(file, range.start)) {
        stream_add_behind(file->stream, written->data, range.end - range.start);
        file->zeros_allowed = MIN(file->zeros_allowed + (range.end - range.start), ZEROS_MAX);
    }
}

static void learn(struct file *file, const struct checksums *sums)
{
    struct record *record = &file->ledger.record;
    checksum_set news = sums->known & DIGESTS_ALL & ~record->digests.known;

    assert(!(record->flags & RECORD_EXPECTED));
    checksums_merge(&record->digests, sums, news);
    file->ledger.dirty |= news != 0;
}

void record_catch_up(struct file *file)
{
    if (file->stream && stream_size(file->stream) == file->ledger.record.stamp.size) {
        struct fixity fixity = stream_fixity(file->stream);
        learn(file, &fixity.sums);
    }
}

void file_writer_is_done(struct file *file)
{
    const struct record *record = &file->ledger.record;

    file_lock(file);
    if (record->stamp.size == 0 && !record->digests.known && !file->finding.state)
        begin_stream(file, NULL);
    if (file->stream && advance_stream(file, record->stamp.size))
        record_catch_up(file);
    file_unlock(file);
}

struct fixity file_fixity(struct file *file)
{
    file_lock(file);
    record_catch_up(file);
    struct fixity fixity = record_fixity(file);
    file_unlock(file);
    return fixity;
}

void file_learn_digests(struct file *file, const struct checksums *sums)
{
    assert(lock_is_held(LOCK_BYTES));
    if (catalog_admit(file->files->ledgers.catalog, DEMAND_CHANGE))
        return;
    file_lock(file);
    learn(file, sums);
    file_unlock(file);
}
