/*
 * Serving the recorded bytes harms nothing, but writing them back could undo somebody's edit. A tag
 * editor changes a file and puts its mtime back, and its work then looks just like rot. So each
 * healing has a *licence*, which says what it may write, and is looked at again before every write.
 * And since a power cut can hide an edit from any licence, what is written over is kept.
 */
#include "fs/volume/content/heal.h"

#include <stdio.h>
#include <string.h>
#include <sys/xattr.h>

#include "fs/volume/content/displaced.h"
#include "fs/volume/content/inside.h"
#include "fs/volume/store/set_id.h"

/* A program that meets damage waits for a check of all the file, if that is no larger than this. */
#define WHOLE_CHECK_MAX (128 * MIB)

/* In one call. A write has two edges, and another thread may be healing them too. */
#define MAX_HEALINGS 4

#define CAPABILITIES "security.capability"

enum licence {
    WRITE_NOTHING,
    WRITE_UNREADABLE,  /* sectors that the disk cannot read, for no edit is lost with those */
    WRITE_ALL_OR_NONE, /* a mixture of an edit and the old version would be of use to nobody */
    WRITE_ANY,         /* the store shows no sign of any program's work */
};

struct healing {
    struct handle *handle;
    const struct cancel *cancel;
    struct mending *mending;
    struct search search;
    struct patch patch;
    uint8_t *buffer; /* for a segment's true bytes, and then for what the disk has */

    enum licence licence;
    struct inode inode; /* as the licence was given, or as our last write left it */
    bool disturbed;     /* somebody else has changed it meanwhile */
    bool excused;       /* its times are taken for those of a mending that was cut short */
    bool scarred;       /* its damage has been noted, in case this is cut short */

    bool writing;     /* it counts among the file's healers */
    bool unmended;    /* some segment could not be had */
    bool progressed;  /* some is right again */
    unsigned origins; /* of what was written */
    uint64_t sought;  /* bytes, of the segments that have been looked for */
};

static bool is_to_be_healed(struct handle *handle)
{
    return home_heal_mode(handle->content->home) != HEAL_NO && !(handle->flags & OPEN_UNHEALED) &&
           condition_may_heal(file_view(handle->file).condition);
}

/* Whoever can write to a catalog must not get root to rewrite another user's set-id program. */
static bool may_be_written(const struct handle *handle, const struct inode *inode)
{
    const struct home *home = handle->content->home;
    const struct caller *owner = home_owner(home);

    return !home_is_read_only(home) && !node_alias(handle->node) && handle->own_fd < 0 &&
           !(owner && owner->uid != inode->st.st_uid && has_set_id(inode));
}

/*
 * After a mending that was cut short, the file's times are that mending's doing, unless something
 * new is wrong with it. Only once all of it has been `checked` would the record say so.
 */
static enum licence licence_for(struct handle *handle, const struct inode *inode, bool checked)
{
    const struct home *home = handle->content->home;
    struct record record = file_view(handle->file).record;
    struct stamp now = stamp_of(inode);
    bool excused = checked && record.flags & RECORD_MENDING;
    bool pristine = record.flags & RECORD_PRISTINE && store_keeps_ctime(home_store(home), inode) &&
                    (now.ctime == record.stamp.ctime || excused);

    if (!may_be_written(handle, inode) || !is_to_be_healed(handle) ||
        record.flags & RECORD_TOUCHED || now.size != record.stamp.size ||
        (now.mtime != record.stamp.mtime && !excused))
        return WRITE_NOTHING;
    if (pristine)
        return WRITE_ANY;
    return checked && home_heal_mode(home) == HEAL_ALWAYS ? WRITE_ALL_OR_NONE : WRITE_UNREADABLE;
}

/* With the file locked. `checked` is its stamp from before a check of all of it, or NULL. */
static int take_licence(struct healing *h, const struct stamp *checked)
{
    struct handle *handle = h->handle;
    int err = handle_stat(handle, &h->inode);

    h->licence =
        err ? WRITE_NOTHING
            : licence_for(handle, &h->inode, checked && stamp_equal(*checked, stamp_of(&h->inode)));
    return err;
}

/* With the file locked. No mending accounts for the times that it has now. */
static void withdraw_excuse(struct healing *h)
{
    struct file *file = h->handle->file;

    if (stamp_of(&h->inode).mtime != file_view(file).record.stamp.mtime)
        file_note(file, NOTE_TOUCHED);
    file_notice(file, &h->inode);
}

/* An edit since the crash may lie wholly in segments that were known to be bad. */
static int test_excuse(struct healing *h, const struct stamp *checked)
{
    int err = scars_check(h->handle, h->mending, h->buffer, h->cancel);

    if (err != -EDAMAGE)
        return err;
    file_begin_reading(h->handle->file);
    err = handle_stat(h->handle, &h->inode);
    if (!err) {
        withdraw_excuse(h);
        err = take_licence(h, checked);
    }
    file_end_access(h->handle->file);
    return err;
}

/* As the writer, before a write. That will move the ctime, and so hide any earlier move. */
static int renew_licence(struct healing *h)
{
    struct inode now;
    int err = handle_stat(h->handle, &now);

    if (!err && !stamp_equal(stamp_of(&now), stamp_of(&h->inode))) {
        h->disturbed = true;
        err = take_licence(h, NULL);
        if (!err && h->excused)
            withdraw_excuse(h);
    }
    if (!err && h->licence != WRITE_ANY && h->licence != WRITE_NOTHING)
        file_notice(h->handle->file, &h->inode);
    return err;
}

/* ---- Writing back ---- */

/* Whether the disk has other bytes than the true ones, and whether it cannot read some. */
static int compare_with_disk(struct healing *h, const struct bad_segment *bad, bool *differs,
                             bool *unreadable)
{
    uint8_t *found = h->buffer + SEGMENT_SIZE_MAX;
    struct ranges lost = {0};
    ssize_t count = disk_read_sectors(&h->handle->backing, found, bad->length, bad->offset, &lost);

    for (size_t i = 0; i < lost.count; i++) {
        size_t at = lost.items[i].start - bad->offset;
        memcpy(found + at, h->buffer + at, lost.items[i].end - lost.items[i].start);
    }
    *differs = count != bad->length || memcmp(found, h->buffer, bad->length) != 0;
    *unreadable = lost.count;
    ranges_clear(&lost);
    return (int)MIN(count, 0);
}

/*
 * As the writer. The store takes a program's privileges away when it is written to, but this one is
 * the same program as before.
 */
static int write_back(struct healing *h, const struct bad_segment *bad)
{
    struct handle *handle = h->handle;
    int fd = handle->backing.fd;
    mode_t mode = h->inode.st.st_mode;
    char capabilities[64];
    ssize_t size = home_owner(handle->content->home)
                       ? -1
                       : fgetxattr(fd, CAPABILITIES, capabilities, sizeof(capabilities));
    int err = mending_put_locked(h->mending, bad, h->buffer);

    file_count_healers(handle->file, !h->writing);
    h->writing = true;
    if (err)
        return err;
    if (size > 0)
        fsetxattr(fd, CAPABILITIES, capabilities, (size_t)size, 0);
    if (has_set_id(&h->inode))
        fchmod(fd, mode & ALLPERMS);
    err = handle_stat(handle, &h->inode);
    if (!err)
        file_after_change(handle->file, &h->inode);
    h->progressed = true;
    return err;
}

/* The program gets its bytes all the same, so a file that cannot be written is no error. */
static void tell_unwritten(struct healing *h, const char *why, int err)
{
    AUTO_FREE char *path = node_path(h->handle->node);

    if (!atomic_exchange(&h->handle->unwritable, true))
        log_error("%s: cannot write its healed bytes back%s: %s", quoted(path), why,
                  error_text(err));
}

static void give_up_writing(struct healing *h, int err)
{
    h->disturbed |= err == -ECHANGED;
    if (err != -ECHANGED)
        tell_unwritten(h, "", err);
    h->licence = WRITE_NOTHING;
}

/* Sectors that cannot be read have nothing to keep, and so may still be written. */
static void give_up_keeping(struct healing *h, int err)
{
    tell_unwritten(h, ", for the bad ones cannot be kept in " HOME_NAME "/" DISPLACED_NAME, err);
    h->licence = WRITE_UNREADABLE;
}

/* After compare_with_disk(). It takes a sync, and so the licence is looked at once more. */
static int keep_displaced(struct healing *h, const struct bad_segment *bad, bool *kept)
{
    int err = displaced_keep(&h->patch, (struct range){bad->offset, bad->offset + bad->length},
                             h->buffer + SEGMENT_SIZE_MAX, h->buffer);

    *kept = !err;
    if (err)
        give_up_keeping(h, err);
    return renew_licence(h);
}

static void put(struct healing *h, const struct bad_segment *bad)
{
    bool differs = true, unreadable = false, kept = false;

    file_begin_writing(h->handle->file);
    int err = compare_with_disk(h, bad, &differs, &unreadable);
    if (!err)
        err = renew_licence(h);
    if (!err && differs && h->licence >= WRITE_ALL_OR_NONE)
        err = keep_displaced(h, bad, &kept);

    bool needed = differs || unreadable;
    bool allowed =
        differs ? kept && h->licence >= WRITE_ALL_OR_NONE : h->licence >= WRITE_UNREADABLE;
    if (!err && needed && allowed) {
        err = write_back(h, bad);
        h->origins |= err ? 0 : h->search.origins;
    }
    file_end_access(h->handle->file);

    h->progressed |= !err && !needed; /* another was first */
    if (err && err != -EDAMAGE)       /* that is a segment which has been rewritten meanwhile */
        give_up_writing(h, err);
}

/* ---- Going through the finding ---- */

/* Unless it `writes`, it only finds out whether all can be had. */
static int go_through(struct healing *h, struct range range, bool writes)
{
    struct bad_segment bad = {ROUND_DOWN(range.start, h->handle->segment_size)};

    for (;;) {
        int err = mending_next(h->mending, &bad);
        if (err || bad.offset >= range.end)
            return err == -ENOENT ? 0 : err;

        h->search.origins = 0;
        err = cancel_check(h->cancel);
        if (!err)
            err = search_segment(&h->search, &bad, h->buffer);
        if (err && err != -EDAMAGE)
            return err;
        h->unmended |= err != 0;
        h->sought += bad.length;
        if (!err && writes && h->licence >= WRITE_ALL_OR_NONE && !h->scarred) {
            /* Without them a crash only leaves the rest to `repair`. */
            scars_note(h->handle, h->mending, range, h->buffer, h->cancel);
            h->scarred = true;
        }
        if (!err && writes && h->licence != WRITE_NOTHING)
            put(h, &bad);
        if (h->unmended && (!writes || h->licence == WRITE_NOTHING))
            return 0;
    }
}

static int mend_range(struct healing *h, struct range range)
{
    int err = h->licence == WRITE_ALL_OR_NONE ? go_through(h, range, false) : 0;

    if (h->unmended)
        h->licence = WRITE_UNREADABLE;
    else if (h->sought && displaced_admit(h->handle->content, h->sought))
        give_up_keeping(h, -ENOSPC);
    return err ? err : go_through(h, range, true);
}

/* The finding is to say whether `repair` can mend it. Only `range` has been tried. */
static void note_prospects(struct healing *h, struct range range)
{
    struct file *file = h->handle->file;
    uint32_t segment_size = h->handle->segment_size;

    if (h->unmended)
        file_note(file, NOTE_UNMENDABLE);
    else if (file_next_bad(file, 0).start >= ROUND_DOWN(range.start, segment_size) &&
             file_next_bad(file, MIN(ROUND_UP(range.end, segment_size), TO_THE_END)).start ==
                 TO_THE_END)
        file_note(file, NOTE_MENDABLE);
}

static int heal(struct healing *h, struct range range, const struct stamp *checked,
                struct finding *healed)
{
    struct handle *handle = h->handle;
    struct file *file = handle->file;
    struct finding finding = file_status(file).finding;

    ranges_clear(&finding.ranges);
    *healed =
        (struct finding){.first_seen = finding.first_seen, .last_verified = finding.last_verified};
    file_begin_reading(file);
    int err = take_licence(h, checked);
    struct record record = file_view(file).record;
    h->excused = checked && h->licence != WRITE_NOTHING && record.flags & RECORD_MENDING &&
                 !stamp_equal(stamp_of(&h->inode), record.stamp);
    file_end_access(file);
    if (!err)
        err = mending_open_at(handle->content, file, handle, stamp_of(&h->inode), &h->mending);
    if (err)
        return err;

    h->search = content_search(handle->content, file_id(file), handle);
    h->patch = (struct patch){handle->content, file, finding.first_seen};
    h->buffer = pipeline_get_buffer(handle->pipeline);
    err = h->excused ? test_excuse(h, checked) : 0;
    if (!err)
        err = mend_range(h, range);
    pipeline_put_buffer(handle->pipeline, h->buffer);

    int unfinished = mending_finish(h->mending, END_HEALED, &healed->ranges);
    if (unfinished)
        give_up_writing(h, unfinished);
    if (healed->ranges.count) {
        healed->state = STATE_HEALED;
        snprintf(healed->source, sizeof(healed->source), "%s", origins_text(h->origins).text);

        struct amendment sums = mending_amendment(h->mending);
        file_was_healed(file, healed, &sums);
    }
    if (!err)
        note_prospects(h, range);
    mending_close(h->mending);
    file_count_healers(file, -h->writing);
    return err;
}

/* Bytes that another has put back stay in the finding until they have been synced and read back. */
static int await_other_healers(struct file *file, const struct cancel *cancel)
{
    int err = 0;

    while (file_count_healers(file, 0) && !(err = cancel_check(cancel)))
        sleep_ms(1);
    return err;
}

int handle_heal(struct handle *handle, bool checked, const struct cancel *cancel,
                struct finding *healed)
{
    struct healing h = {handle, cancel};
    struct stamp opened = stamp_of(&handle->opened);
    struct inode before;

    *healed = (struct finding){0};
    if (!is_to_be_healed(handle) || handle_stat(handle, &before))
        return 0;
    checked = checked && pass_is_current(handle) && stamp_equal(opened, stamp_of(&before));

    int err = heal(&h, (struct range){0, TO_THE_END}, checked ? &opened : NULL, healed);
    if (!err && checked && !h.disturbed) /* so the pass can still vouch for the file */
        handle->opened = h.inode;
    return err ? err : await_other_healers(handle->file, cancel);
}

ssize_t handle_find_segment(struct handle *handle, uint64_t offset, void *buffer)
{
    struct search search = content_search(handle->content, file_id(handle->file), handle);
    struct bad_segment bad;
    int err = is_to_be_healed(handle)
                  ? describe_segment(handle->file, handle->segment_size, offset, &bad)
                  : -EDAMAGE;

    if (!err)
        err = search_segment(&search, &bad, buffer);
    return err ? err : (ssize_t)bad.length;
}

bool handle_can_be_healed(struct handle *handle, const struct cancel *cancel)
{
    struct healing h = {handle, cancel,
                        .search = content_search(handle->content, file_id(handle->file), handle)};

    if (!is_to_be_healed(handle) ||
        mending_open_at(handle->content, handle->file, handle, file_view(handle->file).record.stamp,
                        &h.mending))
        return false;
    h.buffer = pipeline_get_buffer(handle->pipeline);
    int err = go_through(&h, (struct range){0, TO_THE_END}, false);
    pipeline_put_buffer(handle->pipeline, h.buffer);
    mending_close(h.mending);
    return !err && !h.unmended;
}

/*
 * Damage seldom comes alone, and some may be written back only with the whole file in view. So a
 * small file is checked now, and a large one that needs it is left for the background. Neither is
 * read for nothing, and a failing disk strained, while some of it is known to be beyond healing.
 */
static bool check_whole(struct handle *handle, struct stamp *checked)
{
    struct inode inode;

    if (handle_stat(handle, &inode))
        return false;

    enum licence now = licence_for(handle, &inode, false), then = licence_for(handle, &inode, true);
    if ((then == now && now != WRITE_ANY) || atomic_exchange(&handle->heals_in_part, true))
        return false;
    *checked = stamp_of(&inode);
    if (file_size(handle->file) <= WHOLE_CHECK_MAX)
        return handle_can_be_healed(handle, NULL) &&
               !handle_verify_range(handle, (struct range){0, TO_THE_END}, NULL, NULL, NULL);
    if (then != now)
        file_make_due(handle->file);
    return false;
}

bool heal_on_access(struct handle *handle, struct range range)
{
    struct healing h = {handle};
    struct finding healed = {0};
    struct stamp checked;

    file_begin_mending(handle->file);
    if (is_to_be_healed(handle) && check_whole(handle, &checked))
        heal(&h, (struct range){0, TO_THE_END}, &checked, &healed);
    else if (is_to_be_healed(handle))
        heal(&h, range, NULL, &healed);

    bool ended = !file_view(handle->file).condition.finding;
    if (ended)
        handle->heals_in_part = false;
    file_end_mending(handle->file);
    ranges_clear(&healed.ranges);
    return h.progressed || ended;
}

bool heal_and_retry(struct handle *handle, ssize_t result, struct range range, int *tries)
{
    return result == -EDAMAGE && home_heal_mode(handle->content->home) != HEAL_NO &&
           ++*tries <= MAX_HEALINGS && heal_on_access(handle, range);
}
