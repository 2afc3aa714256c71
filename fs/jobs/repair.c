/*
 * Puts files back as their records have them, from copies or by correcting a bit.
 *
 * A file that is named is checked first; under a directory, only those that have a finding.
 *
 * Request: "copies" (how many the tool has), "state", "dry_run".
 * Questions, about "path" in "copy": a segment at "offset"; with "directory", a struct ownership.
 * Events: "repaired" for each file that got any bytes, and "file" for what remains open.
 */
#include "fs/jobs/repair.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "common/path.h"
#include "crc/correct.h"
#include "fs/jobs/check.h"
#include "fs/jobs/findings.h"
#include "fs/volume/binding/absence.h"
#include "fs/volume/upkeep/upkeep.h"

struct repair {
    struct job *job;
    int64_t copies;
    enum state only; /* STATE_OK for any */
    bool dry_run;
    bool any;          /* some file needed repair */
    const char *named; /* the request's path in hand */
    bool named_is_gone;
    uint8_t *buffer;
};

/* A file that is being repaired. */
struct target {
    const char *path;
    enum state state;
    bool edited;
    struct handle *handle; /* NULL if it is missing */
    struct draft *draft;   /* NULL if it is mended in place */
    struct mending *mending;
    uint64_t segments, bytes, corrected_bits;
    uint64_t unmended; /* segments that no source has */
};

static ssize_t ask_copy(struct repair *r, int64_t copy, const char *path, json_object *about,
                        void *data, size_t size)
{
    json_set_int(about, "copy", copy);
    json_set_name(about, "path", path);
    return job_ask(r->job, (struct question){about, data, .room = size});
}

/* Source 0 is the file itself, and the rest are the copies. */
static ssize_t fetch(struct repair *r, const struct target *t, int64_t source,
                     const struct bad_segment *bad)
{
    if (source == 0)
        return t->handle ? handle_read_unchecked(t->handle, bad->offset, bad->length, r->buffer)
                         : 0;

    json_object *about = json_object_new_object();
    json_set_int(about, "offset", (int64_t)bad->offset);
    return ask_copy(r, source - 1, t->path, about, r->buffer, bad->length);
}

/* CRC-32 finds the bit, so it cannot also vouch for the result: that takes a second sum. */
static bool correct_bit(const struct bad_segment *bad, uint8_t *data)
{
    return bad->sums.known & SUM_BIT(SUM_CRC32) && bad->sums.known & ~SUM_BIT(SUM_CRC32) &&
           crc_correct_bit(SUM_CRC32, data, bad->length, bad->sums.sums.value[SUM_CRC32]) &&
           segment_matches(bad, data);
}

/* Leaves the segment's true bytes in r->buffer, or returns -EDAMAGE. Intact sources go first. */
static int find_true_bytes(struct repair *r, struct target *t, const struct bad_segment *bad)
{
    memset(r->buffer, 0, bad->length);
    if (segment_matches(bad, r->buffer))
        return 0;
    for (int corrects = 0; corrects < 2 && bad->sums.known; corrects++) {
        for (int64_t source = 0; source <= r->copies; source++) {
            ssize_t count = fetch(r, t, source, bad);
            if (count == -ECANCELED)
                return -ECANCELED;
            if (count == bad->length &&
                (corrects ? correct_bit(bad, r->buffer) : segment_matches(bad, r->buffer))) {
                t->corrected_bits += (unsigned)corrects;
                return 0;
            }
        }
    }
    return -EDAMAGE;
}

static int mend_segments(struct repair *r, struct target *t, bool writes)
{
    struct bad_segment bad = {0};

    t->segments = t->bytes = t->corrected_bits = t->unmended = 0;
    for (;;) {
        int err = mending_next(t->mending, &bad);
        if (err)
            return err == -ENOENT ? 0 : err;
        err = job_cancelled(r->job) ? -ECANCELED : find_true_bytes(r, t, &bad);
        if (!err && writes)
            err = mending_put(t->mending, &bad, r->buffer);
        if (err && err != -EDAMAGE)
            return err;
        t->unmended += err != 0;
        t->segments += !err;
        t->bytes += err ? 0 : bad.length;
        if (err && t->draft)
            return 0; /* it is rebuilt whole, or not at all */
    }
}

/* The catalog keeps no modes of directories. With no copy to go by, none is opened to others. */
static int make_directory(struct repair *r, struct node *parent, const char *path)
{
    AUTO_CLOSE int parent_fd = node_open(parent, O_RDONLY, NULL, NULL);
    struct ownership model;
    struct stat st;
    bool copied = false;

    if (parent_fd < 0 || fstat(parent_fd, &st) < 0)
        return parent_fd < 0 ? parent_fd : -errno;
    for (int64_t copy = 0; copy < r->copies && !copied; copy++) {
        json_object *about = json_object_new_object();
        json_set_bool(about, "directory", true);
        copied = ask_copy(r, copy, path, about, &model, sizeof(model)) == sizeof(model);
    }
    if (!copied)
        model = (struct ownership){S_IRWXU, st.st_uid, st.st_gid};
    if (mkdirat(parent_fd, basename(path), S_IRWXU) < 0)
        return -errno;

    AUTO_CLOSE int fd =
        openat(parent_fd, basename(path), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || fchown(fd, model.uid, model.gid) < 0 ||
        fchmod(fd, (model.mode & ALLPERMS) | S_IRWXU) < 0)
        job_notice(r->job, path, "made it anew, but only for this user: %s", strerror(errno));
    return sync_directory(parent_fd);
}

/* The directory that is to hold `path`, made anew where it has gone too. */
static int reach_parent(struct repair *r, const char *path, struct node **dir)
{
    AUTO_FREE char *above = xstrdup(path);
    struct inode inode;
    int err = 0;

    *dir = node_get(volume_root(r->job->volume));
    for (char *slash = strchr(above, '/'); slash && !err; slash = strchr(slash + 1, '/')) {
        AUTO_NODE struct node *parent = *dir;
        *dir = NULL;
        *slash = '\0';
        err = node_lookup(parent, basename(above), dir, &inode);
        if (err == -ENOENT)
            err = make_directory(r, parent, above);
        if (!err && !*dir)
            err = node_lookup(parent, basename(above), dir, &inode);
        if (!err && node_type(*dir) != S_IFDIR)
            err = -ENOTDIR;
        *slash = '/';
    }
    return err;
}

/* No directory is made for a file that cannot be had, so then the sources are tried first. */
static int rebuild(struct repair *r, struct target *t)
{
    AUTO_FREE char *gone = volume_gone_above(r->job->volume, t->path);
    AUTO_NODE struct node *dir = NULL;
    int err = draft_check(t->draft);

    if (!err && gone)
        err = mend_segments(r, t, false);
    if (!err && !t->unmended)
        err = reach_parent(r, t->path, &dir);
    if (err || t->unmended)
        return err;

    err = draft_begin(t->draft, dir);
    if (!err)
        err = mend_segments(r, t, true);
    return err || t->unmended ? err
                              : draft_install(t->draft, &(struct place){dir, basename(t->path)});
}

static int mend_in_place(struct repair *r, struct target *t)
{
    int err = mend_segments(r, t, true);
    int uncommitted = mending_commit(t->mending, !err && !t->unmended);

    return err ? err : uncommitted;
}

static void tell_outcome(struct repair *r, const struct target *t)
{
    json_object *event = event_new("repaired", t->path);

    json_set_text(event, "state", state_name(t->state));
    json_set_int(event, "segments", (int64_t)t->segments);
    json_set_int(event, "bytes", (int64_t)t->bytes);
    json_set_int(event, "corrected_bits", (int64_t)t->corrected_bits);
    json_set_bool(event, "complete", !t->unmended);
    json_set_bool(event, "dry_run", r->dry_run);
    job_emit(r->job, event);
}

/* An edit is undone altogether or not at all: a mixture of two versions is of use to nobody. */
static int mend(struct repair *r, struct target *t)
{
    bool in_part = !t->draft && !t->edited;
    int err = t->edited || r->dry_run ? mend_segments(r, t, false) : 0;

    if (!err && !r->dry_run && !t->unmended)
        err = t->draft ? rebuild(r, t) : mend_in_place(r, t);
    if (err)
        return err;
    if (!t->unmended || (t->segments && in_part))
        tell_outcome(r, t);
    if (t->unmended || r->dry_run)
        r->job->result |= JOB_FINDINGS;
    if (t->unmended)
        job_notice(r->job, t->path, "%s; give %s copy with --from%s",
                   in_part ? "some segments have no source that matches their sums"
                           : "left as it is, for not all of it can be had",
                   r->copies ? "another" : "a",
                   t->handle ? ", or save the rest with crcfs-ctl salvage" : "");
    return 0;
}

static int open_and_mend(struct repair *r, struct target *t, int64_t id)
{
    const struct upkeep *upkeep = volume_upkeep(r->job->volume);
    bool as_draft = !t->handle || node_alias(handle_node(t->handle));
    int err = as_draft
                  ? draft_open(upkeep, id, t->handle, &t->draft)
                  : mending_open(upkeep->content, handle_file(t->handle), t->handle, &t->mending);

    if (err)
        return err;
    if (as_draft)
        t->mending = draft_mending(t->draft);
    err = mend(r, t);
    if (as_draft)
        draft_close(t->draft);
    else
        mending_close(t->mending);
    return err;
}

/* Why the file is to be left as it is, or NULL. */
static const char *objection(const struct repair *r, const struct target *t,
                             const struct file_status *status)
{
    if (status->expected)
        return "has only a whole-file sum, from a manifest; copy a good one over it in the "
               "backing directory, and it will be checked against that";
    if (t->edited && r->only != STATE_MODIFIED && strcmp(t->path, r->named) != 0)
        return "left alone, for it was changed outside the mount; to undo that, name it";
    if (t->edited && !status->summed)
        return "was edited before all of it had sums, so the edit cannot be undone; copy the "
               "right one over it in the backing directory, or accept it";
    return NULL;
}

/* `entry` has the record of the file, which is at t->handle unless it is missing. */
static int consider(struct repair *r, struct target *t, const struct entry *entry)
{
    struct file_status status;
    int err = entry_status(r->job->volume, entry, &status);

    if (err)
        return err;
    ranges_clear(&status.finding.ranges);
    t->state = t->handle ? status.finding.state : STATE_MISSING;
    if (t->state == STATE_OK || (r->only && t->state != r->only))
        return 0;

    err = t->handle ? handle_was_edited(t->handle, &t->edited) : 0;
    if (err)
        return err;
    t->edited |= t->state == STATE_MODIFIED;
    r->any = true;

    const char *why_not = objection(r, t, &status);
    if (why_not)
        job_notice(r->job, t->path, "%s", why_not);
    return why_not ? 0 : open_and_mend(r, t, entry->id);
}

static enum state finding_in(struct file_status status)
{
    ranges_clear(&status.finding.ranges);
    return status.finding.state;
}

/* A finding made by a read holds only the segments that were read, so all are checked first. */
static int repair_file(struct repair *r, struct entry entry, const char *path)
{
    struct target t = {path};
    int err = check_open(r->job, path, &t.handle);

    if (err == -ENOENT || err == -EISDIR)
        return consider(r, &t, &entry);
    if (err)
        return err;
    entry.id = file_id(handle_file(t.handle));
    err = check_whole(r->job, t.handle, NULL, NULL);
    if (!err)
        err = consider(r, &t, &entry);
    handle_close(t.handle);
    return err;
}

static int repair_entry(void *context, const struct entry *entry, const char *path)
{
    struct repair *r = context;
    struct file_status status;

    if (entry->is_dir && !entry->damaged)
        return 0;

    int err = entry_status(r->job->volume, entry, &status);
    bool absent = false; /* under outside=adopt that is no finding */
    if (!err && r->only == STATE_MISSING && volume_info(r->job->volume).adopt)
        err = absence_look(volume_binder(r->job->volume), entry, &absent);
    if (!err && (finding_in(status) || absent || r->named_is_gone || !strcmp(path, r->named)))
        err = repair_file(r, *entry, path);
    if (err == -ECANCELED || job_cancelled(r->job))
        return -ECANCELED;
    if (err == -ECATALOG)
        job_errno(r->job, path, err);
    else if (err && err != -ENOENT)
        job_error(r->job, path, "cannot repair it: %s", error_text(err));
    return 0;
}

static int note_absence(void *job, const struct entry *entry, const char *path)
{
    struct volume *volume = ((struct job *)job)->volume;
    bool absent;

    (void)path;
    return entry->is_dir || entry->damaged ? 0
                                           : absence_check(volume_binder(volume), entry, &absent);
}

static int repair_path(struct repair *r, const char *path)
{
    AUTO_NODE struct node *node = NULL;
    struct inode inode;
    int err = 0;

    r->named = path;
    r->named_is_gone = volume_resolve(r->job->volume, path, &node, &inode) == -ENOENT;
    volume_notice(r->job->volume, path, &(bool){0}); /* it may have been moved there */

    /* Under outside=adopt this would accept an absence, just when it is to be undone. */
    if (r->named_is_gone && !volume_info(r->job->volume).adopt)
        err = volume_walk(r->job->volume, path, note_absence, r->job);
    return err ? err : volume_walk(r->job->volume, path, repair_entry, r);
}

void repair_job(struct job *job)
{
    struct pipeline *pipeline = volume_pipeline(job->volume);
    const char *only = json_text(job->request, "state");
    struct repair r = {job, json_int(job->request, "copies"),
                       .dry_run = json_flag(job->request, "dry_run")};
    int err = 0;

    if (only && !state_find(only, &r.only)) {
        job_error(job, NULL, "%s is not a state", quoted(only));
        return;
    }
    r.buffer = pipeline_get_buffer(pipeline);
    for (size_t i = 0; i < job->path_count && err != -ECANCELED; i++) {
        err = job_path_exists(job, job->paths[i]) ? repair_path(&r, job->paths[i]) : 0;
        if (err == -ECANCELED)
            job_error(job, "", "the repair was stopped before its end; run it again to go on");
        else if (err && err != -ENOENT)
            job_errno(job, job->paths[i], err);
    }
    pipeline_put_buffer(pipeline, r.buffer);
    if (!r.any && !job->result)
        job_notice(job, NULL, "nothing to repair; crcfs-verify looks for new findings");
    job_list_findings(job);
}
