/*
 * Puts files back as their records have them, from the volume's sources and the tool's copies. This
 * file chooses the files and the way for each, and reports.
 *
 * A file that is named is checked first; under a directory, only those that have a finding.
 *
 * Request: "copies" (how many the tool has), "state", "dry_run". questions.h has the questions.
 * Events: "repaired" for each file that got any bytes or its name back, "recreated" for a symbolic
 * link or an empty directory, and "file" for what remains open.
 */
#include <inttypes.h>
#include <string.h>

#include "fs/jobs/check.h"
#include "fs/jobs/findings.h"
#include "fs/jobs/repair/inside.h"
#include "fs/volume/binding/absence.h"

/* `relative` is the name that it was linked to, or NULL. */
static void tell_outcome(struct repair *r, const struct target *t, const char *relative)
{
    json_object *event = event_new("repaired", t->path);

    json_set_text(event, "state", state_name(t->state));
    json_set_int(event, "segments", (int64_t)t->segments);
    json_set_int(event, "bytes", (int64_t)t->bytes);
    json_set_int(event, "corrected_bits", (int64_t)t->corrected_bits);
    if (t->origins)
        json_set_text(event, "source", origins_text(t->origins).text);
    json_set_bool(event, "complete", !t->unmended);
    json_set_bool(event, "dry_run", r->dry_run);
    if (relative)
        json_set_name(event, "linked_to", relative);
    else if (t->donors.origin.found)
        json_set_name(event, "found_as", t->donors.origin.path);
    job_emit(r->job, event);
    if (r->dry_run)
        r->job->result |= JOB_FINDINGS;
}

static bool is_mended_in_part(const struct target *t)
{
    return t->handle && !node_alias(handle_node(t->handle)) && !t->edited;
}

static void tell_failure(struct repair *r, const struct target *t)
{
    const char *why = is_mended_in_part(t) ? "some segments have no source that matches their sums"
                                           : "left as it is, for not all of it can be had";

    if (file_view(t->file).record.flags & RECORD_EXPECTED)
        why = file_view(t->file).record.flags & RECORD_ROTTEN
                  ? "differs from its digest, which does not say where, and no copy matches that"
                  : "has only a whole-file sum, from a manifest, and no source matches that";
    file_note(t->file, NOTE_UNMENDABLE);
    r->job->result |= JOB_FINDINGS;
    job_notice(r->job, t->path, "%s; give %s copy with --from%s", why, r->given ? "another" : "a",
               t->handle ? ", or save the rest with crcfs-ctl salvage" : "");
}

static int mend(struct repair *r, struct target *t)
{
    bool by_total = file_view(t->file).record.flags & RECORD_EXPECTED;
    int err = by_total ? mend_by_total(r, t) : mend_by_segments(r, t);

    if (err)
        return err;
    if (!t->unmended || (t->segments && is_mended_in_part(t)))
        tell_outcome(r, t, NULL);
    if (t->unmended)
        tell_failure(r, t);
    else if (r->dry_run && !by_total && is_mended_in_part(t) && !(t->origins & FROM_COPY))
        file_note(t->file, NOTE_MENDABLE);
    return 0;
}

static struct memo_key step_key(const char *step, int64_t id, const struct inode *inode)
{
    return memo_key("%s %" PRId64 " %" PRIu64, step, id, hint_of(inode).inode);
}

/* Whether this step is yet to be taken for a file. Only one with several names comes up again. */
static bool is_first_time(struct repair *r, struct handle *handle, const char *step)
{
    struct inode inode;

    return handle_stat(handle, &inode) || inode.st.st_nlink == 1 ||
           memo_mark(&r->memo, step_key(step, file_id(handle_file(handle)), &inode));
}

/* Why the file is to be left as it is, or NULL. */
static const char *objection(const struct repair *r, const struct target *t,
                             const struct file_status *status)
{
    bool is_meant = r->only == STATE_MODIFIED || !strcmp(t->path, r->named);

    if (!is_meant && t->state != STATE_MODIFIED && file_is_overwritten(t->file))
        return "left alone, for a program has written where it was bad; to undo that, name it";
    if (t->edited && !is_meant)
        return status->expected ? "left alone, for it differs from a whole-file sum, from a "
                                  "manifest, and may be newer; to replace it, name it"
                                : "left alone, for it was changed outside the mount; to undo "
                                  "that, name it";
    if (t->edited && !status->summed)
        return "was edited before all of it had sums, so the edit cannot be undone; copy the "
               "right one over it in the backing directory, or accept it";
    return NULL;
}

/* ---- Files that are there ---- */

/*
 * A finding made by a read holds only the segments that were read, so all are checked first. A file
 * that is held to a manifest has been read whole by the open.
 */
static int check_once(struct repair *r, struct handle *handle)
{
    if (file_view(handle_file(handle)).record.flags & RECORD_EXPECTED)
        return 0;
    return is_first_time(r, handle, "checked") ? check_whole(r->job, handle, NULL, NULL) : 0;
}

static int consider(struct repair *r, struct target *t)
{
    struct file_status status = file_status(t->file);

    ranges_clear(&status.finding.ranges);
    t->state = status.finding.state;
    if (t->state == STATE_OK || (r->only && t->state != r->only &&
                                 !(file_is_overwritten(t->file) && r->only == STATE_MODIFIED)))
        return 0;

    int err = handle_was_edited(t->handle, &t->edited);
    if (err)
        return err;
    t->edited |= t->state == STATE_MODIFIED;
    r->any = true;

    const char *why_not = objection(r, t, &status);
    if (why_not)
        job_notice(r->job, t->path, "%s", why_not);
    return why_not || !is_first_time(r, t->handle, "tried") ? 0 : mend(r, t);
}

/* -ENOENT or -EISDIR if it is not there. With `mends` false it is only checked. */
static int repair_present(struct repair *r, const char *path, bool mends, bool *sound)
{
    struct target t = {path};

    if (r->dry_run && check_would_forestall_adoption(r->job, path)) {
        job_notice(
            r->job, path,
            "seems to have an outside edit that is yet to be adopted, so a dry run leaves it "
            "unread; a repair would try to undo that edit");
        r->job->result |= JOB_FINDINGS; /* as for any file that it would repair */
        return 0;
    }

    int err = check_open(r->job, path, 0, &t.handle);
    if (err)
        return err;
    t.file = file_hold(handle_file(t.handle));
    donors_open(r, &t);
    err = check_once(r, t.handle);
    if (!err && mends)
        err = consider(r, &t);
    *sound = !err && !file_view(t.file).condition.finding;
    if (t.handle)
        handle_close(t.handle);
    if (t.state != STATE_OK && (t.segments || *sound) && !r->dry_run)
        job_drop_pages(r->job, path);
    donors_close(&t);
    file_put(t.file);
    return err;
}

/* ---- Files that are missing ---- */

static int link_to(struct repair *r, struct target *t, const char *relative)
{
    AUTO_NODE struct node *node = NULL;
    AUTO_NODE struct node *dir = NULL;
    struct draft *draft;
    struct inode inode;
    int err = volume_resolve(r->job->volume, relative, &node, &inode);

    if (!err)
        err = draft_open(volume_upkeep(r->job->volume), file_id(t->file), false, &draft);
    if (err)
        return err;
    err = draft_check(draft);
    if (!err)
        err = reach_parent(r, t, &dir);
    if (!err)
        err = draft_link(draft, &(struct place){dir, basename(t->path)}, node, NULL);
    draft_close(draft);
    return err;
}

/* A name that never went is read first, once, and repaired if that is among the things asked. */
static int prove_survivor(struct repair *r, const char *path)
{
    struct memo_key verdict = memo_key("survivor %s", path);
    bool sound = false;

    if (!memo_has(&r->memo, verdict)) {
        if (repair_present(r, path, job_includes(r->job, path), &sound) == -ECANCELED)
            return -ECANCELED;
        memo_put(&r->memo, verdict, (struct note){"", sound});
    }
    return memo_count(&r->memo, verdict, 0) ? 0 : -EDAMAGE;
}

/* Returns 1 if the name is a hard link again, and 0 if it needs bytes of its own. */
static int rejoin(struct repair *r, struct target *t, const struct family *family)
{
    bool restored;
    AUTO_FREE char *relative = family_relative(r, family, t->path, &restored);

    if (!relative)
        return 0;

    int err = restored ? 0 : prove_survivor(r, relative);
    if (!err && !r->dry_run)
        err = link_to(r, t, relative);
    if (err == -ECANCELED || err == -EROFS)
        return err;
    if (err)
        job_notice(r->job, t->path, "not linked to %s again: %s",
                   *r->job->top ? "its other name" : quoted(relative),
                   err == -EDAMAGE ? "that does not have the recorded bytes" : error_text(err));
    else
        tell_outcome(r, t, relative);
    return !err;
}

/* A file that is not known to be its other name may still give it its bytes. */
static int mend_apart(struct repair *r, struct target *t, const struct family *family)
{
    AUTO_FREE char *lookalike = family_lookalike(r, family);

    t->lookalike = lookalike;
    int err = mend(r, t);
    t->lookalike = NULL;
    return err;
}

static int restore(struct repair *r, struct target *t)
{
    struct family family;
    int result = family_find(r, t, &family);
    struct memo_key hopeless = memo_key("hopeless %s", family.likeness.text);

    if (!result)
        result = rejoin(r, t, &family);
    if (!result && family.count && memo_has(&r->memo, hopeless)) {
        tell_failure(r, t);
        return 0;
    }
    if (!result)
        result = mend_apart(r, t, &family);
    if (result < 0)
        return result;
    if (!t->unmended) {
        family_add(r, &family, t->path);
        folders_note(r, t);
    } else if (family.count && !(file_view(t->file).record.flags & RECORD_EXPECTED)) {
        /* The search by size has been through what the copies have under its other names. */
        memo_mark(&r->memo, hopeless);
    }
    return 0;
}

static int repair_missing(struct repair *r, const struct entry *entry, const char *path)
{
    struct target t = {path, .state = STATE_MISSING};

    if (r->only && r->only != STATE_MISSING)
        return 0;

    int err = file_get(volume_files(r->job->volume), entry->id, &t.file);
    if (err)
        return err;
    r->any = true;
    donors_open(r, &t);
    err = restore(r, &t);
    donors_close(&t);
    file_put(t.file);
    return err;
}

/* ---- Choosing ---- */

/* Asked before the open, which itself reads a file that is held to a manifest. */
static bool was_tried(struct repair *r, const struct entry *entry, const char *path)
{
    AUTO_NODE struct node *node = NULL;
    struct inode inode;

    return !volume_resolve(r->job->volume, path, &node, &inode) && inode.st.st_nlink > 1 &&
           memo_has(&r->memo, step_key("tried", entry->id, &inode));
}

static int repair_file(struct repair *r, const struct entry *entry, const char *path)
{
    int err = was_tried(r, entry, path) ? 0 : repair_present(r, path, true, &(bool){0});

    return err == -ENOENT || err == -EISDIR ? repair_missing(r, entry, path) : err;
}

static enum state finding_in(struct file_status status)
{
    ranges_clear(&status.finding.ranges);
    return status.finding.state;
}

static int repair_entry(void *context, const struct entry *entry, const char *path)
{
    struct repair *r = context;
    struct file_status status;

    if (entry->is_dir && !entry->damaged) {
        if (!r->only || r->only == STATE_MISSING)
            folders_resume(r, path);
        return 0;
    }

    int err = entry_status(r->job->volume, entry, &status);
    if (!err && entry_action(r->job->volume, entry, path) == ACTION_IGNORE) {
        if (!strcmp(path, r->named))
            job_error(r->job, path, "cannot repair it: %s", error_text(-EIGNORED));
        return 0; /* with no finding, its status owns nothing */
    }

    bool absent = false; /* where that is adopted, it is no finding */
    if (!err && r->only == STATE_MISSING && volume_adopts(r->job->volume, path))
        err = absence_look(volume_binder(r->job->volume), entry, &absent);
    if (!err && (finding_in(status) || absent || r->named_is_gone || !strcmp(path, r->named)))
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

    /* Adoption would accept an absence, just when it is to be undone. */
    return entry->is_dir || entry->damaged || volume_adopts(volume, path)
               ? 0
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

    if (r->named_is_gone)
        err = volume_walk(r->job->volume, path, note_absence, r->job);
    return err ? err : volume_walk(r->job->volume, path, repair_entry, r);
}

void repair_job(struct job *job)
{
    struct pipeline *pipeline = volume_pipeline(job->volume);
    const char *only = json_text(job->request, "state");
    struct repair r = {job, .given = json_int(job->request, "copies"),
                       .dry_run = json_flag(job->request, "dry_run")};
    struct healing_settings healing = volume_healing(job->volume);
    int err = 0;

    if (only && !state_find(only, &r.only)) {
        job_error(job, NULL, "%s is not a state", quoted(only));
        return;
    }
    r.mirror = *healing.mirror ? healing.mirror : NULL;
    r.copies = r.given + (r.mirror != NULL);
    r.buffer = pipeline_get_buffer(pipeline);
    for (size_t i = 0; i < job->path_count && err != -ECANCELED; i++) {
        err = job_path_exists(job, job->paths[i]) ? repair_path(&r, job->paths[i]) : 0;
        if (err && err != -ENOENT && err != -ECANCELED)
            job_errno(job, job->paths[i], err);
    }
    folders_finish(&r);
    if (err == -ECANCELED || job_cancelled(job))
        job_error(job, "", "the repair was stopped before its end; run it again to go on");
    if (r.memo.err)
        job_error(job, "", "cannot keep notes in %s, so links may not all be back: %s",
                  quoted(temporary_directory()), error_text(r.memo.err));
    memo_close(&r.memo);
    pipeline_put_buffer(pipeline, r.buffer);
    if (!r.any && !job->result)
        job_notice(job, NULL, "nothing to repair; crcfs-verify looks for new findings");
    job_list_findings(job);
}
