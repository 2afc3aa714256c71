#include "fs/volume/content/digests.h"

#include "fs/volume/content/inside.h"

void digesting_stop(struct handle *handle)
{
    stream_close(handle->digesting.stream);
    handle->digesting.stream = NULL;
}

/* The record's own CRCs are put together from those of the slices, which costs nothing. */
static void begin(struct handle *handle, checksum_set set)
{
    digesting_stop(handle);
    handle->digesting = (struct digesting){
        .set = set,
        .stream = stream_open(set & ~(handle->sums & SUMS_CRC), handle->pipeline),
        .crcs.known = handle->sums & SUMS_CRC,
        .mtime = file_view(handle->file).record.stamp.mtime,
    };
}

struct feeding {
    struct stream *stream;
    const void *data;
    size_t size;
};

static void feed(void *argument)
{
    const struct feeding *feeding = argument;

    stream_add_behind(feeding->stream, feeding->data, feeding->size);
}

void digesting_feed(struct handle *handle, const struct checked *slice, const struct deputy *deputy)
{
    struct digesting *d = &handle->digesting;
    struct feeding feeding = {d->stream, slice->data, slice->range.end - slice->range.start};
    uint64_t reached = stream_size(d->stream);

    if (slice->sums.known && slice->range.end <= reached) /* it is being read for another purpose */
        return;
    if (!slice->sums.known || slice->range.start != reached ||
        (reached && slice->version != d->version)) {
        digesting_stop(handle);
        return;
    }
    d->version = slice->version;
    known_append(&d->crcs, &slice->sums, feeding.size);
    if (deputy)
        deputy->run(deputy->context, feed, &feeding);
    else
        feed(&feeding);
}

/*
 * Gives the record the digests of an unbroken pass. Returns -ECHANGED for any other, or -EDAMAGE.
 * Slices that had no sums were not checked, so their CRCs have to be those that were learnt.
 */
static int conclude(struct handle *handle, const struct cancel *cancel, struct fixity *fixity)
{
    struct digesting *d = &handle->digesting;
    struct fixity made = d->stream ? stream_fixity(d->stream) : (struct fixity){0};

    digesting_stop(handle);
    checksums_put_sums(&made.sums, &d->crcs);

    file_begin_reading(handle->file);
    *fixity = file_fixity(handle->file);

    struct file_view view = file_view(handle->file);
    uint64_t version = file_version(handle->file);
    bool unbroken = made.has_size && made.size == fixity->size &&
                    (version == d->version || made.size == 0) &&
                    known_agree(&d->crcs, &view.record.total);
    int err = view.condition.finding ? -EDAMAGE : unbroken ? 0 : -ECHANGED;
    bool differs = !err && checksums_differ(&made.sums, &view.record.digests);
    if (!err && !differs)
        file_learn_digests(handle->file, &made.sums);
    file_end_access(handle->file);

    if (differs)
        return expected_disprove(handle, &fixity->sums, version, cancel);
    if (!err)
        checksums_merge(&fixity->sums, &made.sums, CHECKSUMS_ALL);
    return err;
}

struct visiting {
    struct handle *handle;
    const struct reading *reading;
};

static int visit_while_unbroken(void *context, struct range slice, void *data)
{
    const struct visiting *v = context;

    if (!v->handle->digesting.stream)
        return file_view(v->handle->file).condition.finding ? -EDAMAGE : -ECHANGED;
    return v->reading->visit ? v->reading->visit(v->reading->context, slice, data) : 0;
}

static int read_once(struct handle *handle, checksum_set set, const struct reading *reading,
                     struct fixity *fixity)
{
    int err = handle_recheck_finding(handle, reading->cancel);

    if (!err && !file_view(handle->file).record.total.known)
        err = handle_prove(handle, reading->cancel);
    if (err)
        return err;
    begin(handle, set);
    err = handle_verify_range(handle, (struct range){0, TO_THE_END}, reading->cancel,
                              visit_while_unbroken, &(struct visiting){handle, reading});
    if (err)
        digesting_stop(handle);
    return err ? err : conclude(handle, reading->cancel, fixity);
}

static int try_fixity(struct handle *handle, const struct reading *reading, struct fixity *fixity)
{
    *fixity = file_fixity(handle->file);

    checksum_set known = fixity->sums.known, lacking = reading->wanted & ~known;
    if (!lacking && !reading->afresh)
        return 0;
    if (file_view(handle->file).condition.flags & RECORD_EXPECTED)
        return -EDAMAGE;
    if (reading->afresh || lacking & ~(handle->sums & SUMS_CRC))
        return read_once(handle, lacking | (known & DIGESTS_ALL), reading, fixity);

    /* For the record's own CRCs, only the segments that lack them are read. */
    uint64_t value;
    int err = 0;
    for_each_sum(id, lacking)
        err = err ? err
                  : handle_sum(handle, id, (struct range){0, TO_THE_END}, reading->cancel, &value);
    *fixity = file_fixity(handle->file);
    return err || !(reading->wanted & ~fixity->sums.known) ? err : -ECHANGED;
}

int handle_fixity(struct handle *handle, const struct reading *reading, struct fixity *fixity)
{
    int err = handle_follow_edit(handle, reading->cancel), changes = 0, healings = 0;

    if (err)
        return err;
    do
        err = try_fixity(handle, reading, fixity);
    while ((err == -ECHANGED && ++changes < MAX_TRIES) ||
           heal_and_retry(handle, err, (struct range){0, TO_THE_END}, &healings));
    return err == -ECHANGED ? -EBUSY : err;
}

bool handle_begin_digests(struct handle *handle, bool deep)
{
    struct home *home = handle->content->home;
    checksum_set known = file_fixity(handle->file).sums.known & DIGESTS_ALL;
    checksum_set kept = home_is_scratch(home) ? 0 : home_settings(home)->digests;
    checksum_set set = deep || kept & ~known ? kept | known : 0;

    if (!set || file_view(handle->file).condition.flags & RECORD_EXPECTED)
        return false;
    begin(handle, set);
    return true;
}

int handle_finish_digests(struct handle *handle, const struct cancel *cancel, slice_visitor *pace,
                          void *context)
{
    struct digesting was = handle->digesting;
    struct fixity fixity;
    int err = was.set ? conclude(handle, cancel, &fixity) : 0;

    /* A file that is being written has no digest to check, and a new one would not last. */
    if (err == -ECHANGED && !handle_was_written_since(handle, was.mtime))
        err = read_once(handle, was.set, &(struct reading){was.set, true, cancel, pace, context},
                        &fixity);
    if (err == -ECHANGED && handle_was_written_since(handle, was.mtime))
        err = 0;
    return err == -EDAMAGE ? 0 : err;
}
