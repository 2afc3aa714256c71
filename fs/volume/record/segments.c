#include "fs/volume/record/inside.h"

static uint32_t segment_size_of(const struct file *file)
{
    return file->files->ledgers.segment_size;
}

/* The bytes of the segments [from, to), as far as the file goes. */
static struct range bytes_of(const struct file *file, uint64_t from, uint64_t to)
{
    return (struct range){from * segment_size_of(file),
                          MIN(to * segment_size_of(file), file->ledger.record.stamp.size)};
}

static bool is_bad(const struct file *file, uint64_t index)
{
    struct range bytes = bytes_of(file, index, index + 1);

    return ranges_overlap(&file->finding.ranges, bytes.start, bytes.end);
}

int file_get_segments(struct file *file, uint64_t first, size_t count, struct segment *segments)
{
    int err = 0;

    file_lock(file);
    for (size_t i = 0; i < count && !err; i++) {
        segments[i].bad = is_bad(file, first + i);
        err = ledger_get(&file->ledger, first + i, &segments[i].sums);
    }
    file_unlock(file);
    return err;
}

int file_find_segment(struct file *file, uint64_t from, uint64_t to, struct sought sought,
                      uint64_t *index)
{
    file_lock(file);
    to = MIN(to, ledger_segments(&file->ledger));
    int err = ledger_find(&file->ledger, MIN(from, to), to, sought, index);
    file_unlock(file);
    return err;
}

int file_sum_of(struct file *file, struct range range, sum_set wanted, struct known_sums *sums)
{
    struct ledger *ledger = &file->ledger;
    int err = 0;

    file_lock(file);
    if (range.start == 0 && range.end == ledger->record.stamp.size) {
        if (wanted & SUMS_CRC & ~ledger->record.total.known)
            err = ledger_settle(ledger, true);
        *sums = ledger->record.total;
    } else {
        err = ledger_combine(ledger, range.start / segment_size_of(file),
                             DIV_ROUND_UP(range.end, segment_size_of(file)), sums);
    }
    file_unlock(file);
    return err;
}

int file_audit(struct file *file)
{
    file_lock(file);
    int err = ledger_audit(&file->ledger);
    file_unlock(file);
    return err;
}

/* ---- Learning ---- */

/*
 * Whether bytes that have no sums may give them. Say half of a file is recorded, and then it is
 * edited outside. Were the other half learnt now, the record would be of a file that never existed,
 * and the true one would be called damaged when it is put back.
 */
static bool may_learn(struct file *file, const struct sighting *sighting)
{
    const struct inode *inode = &sighting->inode;
    struct evidence evidence = record_evidence(file, inode);

    /* With no sums it takes the new stamp; but what was just read may be from before that. */
    if (evidence.knows_nothing && (uint64_t)inode->st.st_size == file->ledger.record.stamp.size)
        record_observe(file, inode);
    return evidence_allows_learning(&evidence) && sighting->recorded.mtime == stamp_of(inode).mtime;
}

int file_learn(struct file *file, const struct sighting *sighting, uint64_t first, size_t count,
               const struct segment *segments)
{
    int err = 0;

    if (catalog_admit(file->files->ledgers.catalog, DEMAND_CHANGE))
        return 0;

    file_lock(file);
    bool trusted = may_learn(file, sighting);
    for (size_t i = 0; i < count && !err; i++) {
        const struct known_sums *actual = &segments[i].sums;
        struct known_sums present; /* another reader may have been first, and that stands */
        err = ledger_get(&file->ledger, first + i, &present);
        if (!err && !segments[i].bad && (trusted || present.known) &&
            actual->known & ~present.known && !known_differ(&present, actual))
            err = ledger_set(&file->ledger, first + i, actual);
    }
    if (!err)
        err = ledger_settle(&file->ledger, false);
    file_unlock(file);
    return err;
}

int file_learn_hole(struct file *file, const struct sighting *sighting, uint64_t from, uint64_t to)
{
    int err = 0;

    file_lock(file);
    if (!file->ledger.record.total.known && may_learn(file, sighting)) {
        err = ledger_find(&file->ledger, from, to, (struct sought){.data = true}, &to);
        if (!err)
            err = ledger_set_zeros(&file->ledger, from, to);
        if (!err)
            err = ledger_settle(&file->ledger, false);
    }
    file_unlock(file);
    return err;
}

void file_learn_xxh3(struct file *file, uint64_t value)
{
    struct record *record = &file->ledger.record;

    file_lock(file);
    if (record->total.known && record->stamp.size) {
        record->total.known |= SUM_BIT(SUM_XXH3);
        record->total.sums.value[SUM_XXH3] = value;
        file->ledger.dirty = true;
    }
    file_unlock(file);
}

/* ---- Writing ---- */

/* Gives one segment `sums`, or for NULL a run of them those of zeros, and takes them as good. */
static int overwrite(struct file *file, uint64_t from, uint64_t to, const struct known_sums *sums)
{
    int err =
        sums ? ledger_set(&file->ledger, from, sums) : ledger_set_zeros(&file->ledger, from, to);

    return err || from >= to ? err : finding_remove(file, END_REWRITTEN, bytes_of(file, from, to));
}

static int write_piece(struct file *file, const struct piece *piece, uint64_t old_size,
                       const struct known_sums *old_tail)
{
    uint64_t index = piece->range.start / segment_size_of(file);
    uint64_t start = index * segment_size_of(file);
    struct known_sums sums = piece->sums;

    if (piece->range.start > start) {
        sums = old_size > start ? *old_tail : (struct known_sums){piece->sums.known};
        known_extend(&sums, piece->range.start - MAX(old_size, start));
        known_append(&sums, &piece->sums, piece->range.end - piece->range.start);
    }
    return piece->stays_bad ? ledger_set(&file->ledger, index, &sums)
                            : overwrite(file, index, index + 1, &sums);
}

/* Emptying a file that is held ends its finding. The history is to have what it was held to. */
static int shrink(struct file *file, uint64_t size)
{
    if (file->ledger.record.flags & RECORD_EXPECTED && size == 0)
        file->found = record_fixity(file);
    return ledger_shrink(&file->ledger, size);
}

static int write_all(struct file *file, const struct written *written)
{
    struct ledger *ledger = &file->ledger;
    uint32_t segment_size = segment_size_of(file);
    uint64_t old_size = ledger->record.stamp.size;
    struct known_sums old_tail = ledger->record.tail;
    struct range zeros = {written->range.start, MIN(written->range.end, old_size)};
    int err = written->size < old_size   ? shrink(file, written->size)
              : written->size > old_size ? ledger_grow(ledger, written->size)
                                         : 0;

    if (!err && !written->data && zeros.start < zeros.end)
        err = overwrite(file, DIV_ROUND_UP(zeros.start, segment_size),
                        zeros.end == old_size ? DIV_ROUND_UP(old_size, segment_size)
                                              : zeros.end / segment_size,
                        NULL);
    for (size_t i = 0; i < written->count && !err; i++)
        err = write_piece(file, &written->pieces[i], old_size, &old_tail);
    if (!err)
        err = finding_remove(file, END_REWRITTEN, (struct range){written->size, TO_THE_END});
    return err || ledger->record.total.known ? err
                                             : ledger_settle(ledger, written->size < old_size);
}

int file_written(struct file *file, const struct written *written)
{
    assert(lock_is_held(LOCK_BYTES));
    file_lock(file);
    uint64_t old_size = file->ledger.record.stamp.size;
    int err = write_all(file, written);
    record_transit(file, NOTE_WRITTEN);
    if (written->size == 0) /* no scrub has read anything that it will hold */
        file->ledger.record.verified = 0;
    if (err || file->ledger.record.flags & RECORD_EXPECTED)
        record_drop_digests(file);
    else
        record_follow_writer(file, written, old_size);
    file_unlock(file);
    return err;
}

/* ---- Summing again ---- */

/* An ignored file has been seen to be bad, and has no finding to say where. */
static bool is_bad_somewhere(const struct file *file)
{
    return file->ledger.record.flags & RECORD_OVERWRITTEN && !file->finding.state;
}

static int resum_size(struct file *file, uint64_t size, enum warrant warrant)
{
    struct ledger *ledger = &file->ledger;
    uint64_t recorded = ledger->record.stamp.size;
    uint64_t kept = ROUND_DOWN(MIN(size, recorded), segment_size_of(file));
    bool disputed = ledger->record.flags & RECORD_EXPECTED || is_bad_somewhere(file) ||
                    ranges_overlap(&file->finding.ranges, kept, TO_THE_END);

    if (warrant < (disputed ? WARRANT_OWN : WARRANT_IN_FLIGHT))
        return 0;

    int err = size < recorded ? shrink(file, kept) : 0;
    if (!err && size > ledger->record.stamp.size)
        err = ledger_grow(ledger, size);
    return err ? err : finding_remove(file, END_REWRITTEN, (struct range){size, TO_THE_END});
}

int file_resum_size(struct file *file, uint64_t size, enum warrant warrant)
{
    file_new_version(file);
    file_lock(file);
    int err = resum_size(file, size, warrant);
    record_drop_digests(file);
    record_transit(file, NOTE_WRITTEN);
    if (!(file->ledger.record.flags & RECORD_EXPECTED))
        file->ledger.record.total = (struct known_sums){0}; /* a crash may have left it behind */
    file_unlock(file);
    return err;
}

/* Spares bad segments; and unknown ones, if the file may have been edited outside. */
static int resum_in_flight(struct file *file, uint64_t from, uint64_t to,
                           const struct known_sums *sums)
{
    struct ledger *ledger = &file->ledger;
    uint32_t segment_size = segment_size_of(file);
    struct evidence evidence = {record_condition(file), .same_stamp = true, .same_inode = true};
    bool learns = evidence_allows_learning(&evidence);
    int err = 0;

    for (uint64_t end; from < to && !err; from = end) {
        if (!learns)
            err = ledger_find(ledger, from, to, (struct sought){.recorded = true}, &from);

        const struct range *bad = ranges_next(&file->finding.ranges, from * segment_size);
        end = bad ? MIN(to, bad->start / segment_size) : to;
        if (end <= from) {
            end = bad ? DIV_ROUND_UP(bad->end, segment_size) : to;
            continue;
        }
        if (!err && !learns)
            err = ledger_find(ledger, from, end, (struct sought){.lacking = SUM_BIT(SUM_CRC32)},
                              &end);
        if (!err)
            err = sums ? ledger_set(ledger, from, sums) : ledger_set_zeros(ledger, from, end);
    }
    return err;
}

int file_resum(struct file *file, uint64_t from, uint64_t to, const struct known_sums *sums,
               enum warrant warrant)
{
    int err = 0;

    assert(lock_is_held(LOCK_BYTES) && (!sums || to == from + 1));
    file_lock(file);
    if (file->ledger.record.flags & RECORD_EXPECTED)
        warrant = WARRANT_NONE; /* it can only be emptied */
    if (warrant == WARRANT_OWN)
        err = overwrite(file, from, to, sums);
    else if (warrant == WARRANT_IN_FLIGHT && !is_bad_somewhere(file))
        err = resum_in_flight(file, from, to, sums);
    file_unlock(file);
    return err;
}

int file_resum_end(struct file *file)
{
    file_lock(file);
    int err = ledger_settle(&file->ledger, true);
    file_unlock(file);
    return err;
}

int file_resum_failed(struct file *file)
{
    file_lock(file);
    record_drop_digests(file);
    int err = file->finding.state || is_bad_somewhere(file)
                  ? 0
                  : ledger_forget(&file->ledger, file->ledger.record.stamp.size);
    file_unlock(file);
    return err;
}
