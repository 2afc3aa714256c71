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
#include "fs/volume/io/mend.h"
#include "fs/volume/record/absence.h"
#include "fs/volume/record/status.h"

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

struct patient {
    const char *path;
    enum state state;
    struct handle *handle; /* NULL if it is missing */
    struct mending *mending;
    uint64_t segments, bytes, corrected_bits, hopeless;
};

static ssize_t ask_copy(struct repair *r, int64_t copy, const char *path, json_object *about,
                        void *data, size_t size)
{
    json_set_int(about, "copy", copy);
    json_set_name(about, "path", path);
    return job_ask(r->job, (struct question){about, data, .room = size});
}

/* Source 0 is the file itself, and the rest are the copies. */
static ssize_t fetch(struct repair *r, const struct patient *p, int64_t source,
                     const struct wound *wound)
{
    if (source == 0)
        return p->handle ? handle_read_unchecked(p->handle, wound->offset, wound->length, r->buffer)
                         : 0;

    json_object *about = json_object_new_object();
    json_set_int(about, "offset", (int64_t)wound->offset);
    return ask_copy(r, source - 1, p->path, about, r->buffer, wound->length);
}

/* CRC-32 finds the bit, so it cannot also vouch for the result: that takes a second sum. */
static bool correct_bit(const struct wound *wound, uint8_t *data)
{
    return wound->sums.known & SUM_BIT(SUM_CRC32) && wound->sums.known & ~SUM_BIT(SUM_CRC32) &&
           crc_correct_bit(SUM_CRC32, data, wound->length, wound->sums.sums.value[SUM_CRC32]) &&
           wound_is_healed_by(wound, data);
}

/* Leaves the segment's true bytes in r->buffer, or returns -ENODATA. Intact sources go first. */
static int find_cure(struct repair *r, struct patient *p, const struct wound *wound)
{
    memset(r->buffer, 0, wound->length);
    if (wound_is_healed_by(wound, r->buffer))
        return 0;
    for (int corrects = 0; corrects < 2 && wound->sums.known; corrects++) {
        for (int64_t source = 0; source <= r->copies; source++) {
            ssize_t count = fetch(r, p, source, wound);
            if (count == -ECANCELED)
                return -ECANCELED;
            if (count == wound->length &&
                (corrects ? correct_bit(wound, r->buffer) : wound_is_healed_by(wound, r->buffer))) {
                p->corrected_bits += (unsigned)corrects;
                return 0;
            }
        }
    }
    return -ENODATA;
}

static int treat_wounds(struct repair *r, struct patient *p, bool writes)
{
    struct wound wound = {0};
    int err;

    p->segments = p->bytes = p->corrected_bits = p->hopeless = 0;
    while (!(err = mending_next(p->mending, &wound))) {
        err = job_cancelled(r->job) ? -ECANCELED : find_cure(r, p, &wound);
        if (!err && writes)
            err = mending_put(p->mending, &wound, r->buffer);
        if (err && err != -ENODATA && err != -EDAMAGE)
            return err;
        p->hopeless += err != 0;
        p->segments += !err;
        p->bytes += err ? 0 : wound.length;
        if (err && !p->handle)
            return 0; /* a missing file comes back whole, or not at all */
    }
    return err == -ENOENT ? 0 : err;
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

/* The directory that is to hold `path`, made anew if it has gone too. */
static int reach_parent(struct repair *r, const char *path, struct node **dir)
{
    AUTO_FREE char *above = xstrdup(path);
    AUTO_NODE struct node *parent = NULL;
    struct inode inode;

    path_trim(above);
    int err = node_resolve(r->job->volume, above, dir, &inode);
    if (err == -ENOENT && *above && !(err = reach_parent(r, above, &parent)) &&
        !(err = make_directory(r, parent, above)))
        err = node_lookup(parent, basename(above), dir, &inode);
    return !err && (*dir)->type != S_IFDIR ? -ENOTDIR : err;
}

static int restore(struct repair *r, const struct patient *p)
{
    AUTO_NODE struct node *dir = NULL;
    int err = volume_info(r->job->volume).read_only ? -EROFS : reach_parent(r, p->path, &dir);

    return err ? err : mending_restore(p->mending, &(struct place){dir, basename(p->path)});
}

static void tell_outcome(struct repair *r, const struct patient *p)
{
    json_object *event = event_new("repaired", p->path);

    json_set_text(event, "state", state_name(p->state));
    json_set_int(event, "segments", (int64_t)p->segments);
    json_set_int(event, "bytes", (int64_t)p->bytes);
    json_set_int(event, "corrected_bits", (int64_t)p->corrected_bits);
    json_set_bool(event, "complete", !p->hopeless);
    json_set_bool(event, "dry_run", r->dry_run);
    job_emit(r->job, event);
}

/* An edit is undone altogether or not at all: a mixture of two versions is of use to nobody. */
static int treat(struct repair *r, struct patient *p, bool edited)
{
    int err = edited || r->dry_run ? treat_wounds(r, p, false) : 0;

    if (!err && !r->dry_run && !p->hopeless) {
        err = treat_wounds(r, p, true);
        int unfinished = err || p->hopeless ? mending_commit(p->mending)
                         : p->handle        ? mending_complete(p->mending)
                                            : restore(r, p);
        err = err ? err : unfinished;
    }
    if (err)
        return err;
    if (!p->hopeless || (p->segments && p->handle && !edited))
        tell_outcome(r, p);
    if (p->hopeless || r->dry_run)
        r->job->result |= JOB_FINDINGS;
    if (p->hopeless)
        job_notice(r->job, p->path, "%s; give %s copy with --from%s",
                   p->handle && !edited ? "some segments have no source that matches their sums"
                                        : "left as it is, for not all of it can be had",
                   r->copies ? "another" : "a",
                   p->handle ? ", or save the rest with crcfs-ctl salvage" : "");
    return 0;
}

static bool has_no_segment_sums(struct repair *r, const struct entry *entry)
{
    struct file_status status = {0};

    entry_status(r->job->volume, entry, &status);
    ranges_clear(&status.finding.ranges);
    return status.expected;
}

static int examine(struct repair *r, struct patient *p, const struct entry *entry)
{
    if (p->state == STATE_OK || (r->only && p->state != r->only))
        return 0;

    if (has_no_segment_sums(r, entry)) {
        r->any = true;
        job_notice(r->job, p->path,
                   "has only a whole-file sum, from a manifest; copy a good one over it in the "
                   "backing directory, and it will be checked against that");
        return 0;
    }

    int err = mending_open(r->job->volume, entry, p->handle, &p->mending);
    if (err)
        return err;

    bool edited = p->state == STATE_MODIFIED || mending_would_undo_edits(p->mending);
    r->any = true;
    if (edited && r->only != STATE_MODIFIED && strcmp(p->path, r->named) != 0)
        job_notice(r->job, p->path,
                   "left alone, for it was changed outside the mount; to undo that, name it");
    else
        err = treat(r, p, edited);
    mending_close(p->mending);
    return err;
}

static enum state finding_in(struct file_status status)
{
    ranges_clear(&status.finding.ranges);
    return status.finding.state;
}

/* A finding made by a read holds only the segments that were read, so all are checked first. */
static int repair_file(struct repair *r, const struct entry *entry, const char *path)
{
    struct patient p = {path, STATE_MISSING};
    int err = check_open(r->job, path, &p.handle);

    if (err == -ENOENT || err == -EISDIR) {
        p.handle = NULL;
        return examine(r, &p, entry);
    }
    if (err)
        return err;
    if (!(err = check_whole(r->job, p.handle, NULL, NULL))) {
        p.state = finding_in(handle_status(p.handle));
        err = examine(r, &p, entry);
    }
    handle_close(p.handle);
    return err;
}

static int repair_entry(void *context, const struct entry *entry, const char *path)
{
    struct repair *r = context;
    struct file_status status;

    if (entry->is_dir && !entry->damaged)
        return 0;

    int err = entry_status(r->job->volume, entry, &status);
    if (!err && (finding_in(status) || r->named_is_gone || !strcmp(path, r->named)))
        err = repair_file(r, entry, path);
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
    return entry->is_dir || entry->damaged ? 0 : absence_check(volume, entry, &absent);
}

static int repair_path(struct repair *r, const char *path)
{
    AUTO_NODE struct node *node = NULL;
    struct inode inode;
    int err = 0;

    r->named = path;
    r->named_is_gone = node_resolve(r->job->volume, path, &node, &inode) == -ENOENT;

    /* Under outside=adopt this would accept an absence, just when it is to be undone. */
    if (r->named_is_gone && !volume_info(r->job->volume).adopt)
        err = catalog_walk(r->job->catalog, path, note_absence, r->job);
    return err ? err : catalog_walk(r->job->catalog, path, repair_entry, r);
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
