/*
 * Makes what is on the disk the truth.
 *
 * A file that is named is checked first. Under a directory only findings already made are
 * accepted, so damage that nobody has seen yet is never taken in with them. Files that the rules
 * ignore lose their records.
 *
 * Request: "state", to accept only that. Events: "accepted", and "file" for what remains open.
 */
#include "fs/jobs/check.h"
#include "fs/jobs/findings.h"
#include "fs/volume/binding/absence.h"
#include "fs/volume/home/marks.h"
#include "fs/volume/upkeep/upkeep.h"

struct accepting {
    struct job *job;
    enum state only;     /* STATE_OK for any */
    bool unverifiable;   /* the file that was named has proved to be */
    bool gave_up_damage; /* in the catalog */
    uint64_t count;
};

static int check_absence(void *context, const struct entry *entry, const char *path)
{
    struct job *job = context;
    bool absent;
    int err = entry->damaged ? 0 : absence_check(volume_binder(job->volume), entry, &absent);

    (void)path;
    return err == -ECATALOG ? 0 : err;
}

static int state_of(struct accepting *a, const struct entry *entry, enum state *state)
{
    struct file_status status = {STATE_OK};
    int err = entry->damaged  ? -ECATALOG
              : entry->is_dir ? 0
                              : entry_status(a->job->volume, entry, &status);

    if (!err && !entry->is_dir && !state_is_finding(status.state))
        err = entry_audit(a->job->volume, entry);
    *state =
        err == -ECATALOG || (a->unverifiable && !entry->is_dir) ? STATE_UNVERIFIABLE : status.state;
    ranges_clear(&status.finding.ranges);
    return err == -ECATALOG || err == -ENOENT ? 0 : err;
}

/* A missing file that has come back is checked instead: nobody has seen what it holds now. */
static bool has_come_back(struct accepting *a, const struct entry *entry, const char *path)
{
    int err = check_file(a->job, path);
    enum state state;

    if (err == -ENOENT || err == -EISDIR || err == -ECATALOG)
        return false;
    if (!err && !(err = state_of(a, entry, &state)))
        return state != STATE_MISSING;
    if (err != -ECANCELED)
        job_errno(a->job, path, err);
    return true;
}

static void tell_accepted(struct accepting *a, const char *path, enum state state)
{
    json_object *event = event_new("accepted", path);

    json_set_text(event, "state", state_name(state));
    job_emit(a->job, event);
    a->count++;
    a->gave_up_damage |= state == STATE_UNVERIFIABLE;
}

static int drop_ignored(struct accepting *a, const struct entry *entry, const char *path)
{
    int err = absence_accept(volume_binder(a->job->volume), entry);

    if (!err)
        tell_accepted(a, path, STATE_IGNORED);
    return err ? err : job_cancelled(a->job) ? -ECANCELED : 0;
}

static int accept_entry(void *context, const struct entry *entry, const char *path)
{
    struct accepting *a = context;
    struct job *job = a->job;
    enum state state;
    int err = state_of(a, entry, &state);

    if (!err && !entry->is_dir && !entry->damaged && !state_is_finding(state) &&
        rulebook_ignores(volume_rules(job->volume), path, false))
        return !a->only || a->only == STATE_IGNORED ? drop_ignored(a, entry, path) : 0;
    if (!err && entry->is_dir && !entry->damaged && entry->id != ROOT_RECORD)
        return check_absence(job, entry, path); /* drops it, if it is gone and now empty */
    if (err || (!state_is_finding(state) && state != STATE_UNVERIFIABLE) ||
        (a->only && state != a->only))
        return err;
    if (job_cancelled(job))
        return -ECANCELED;
    if (state == STATE_MISSING && has_come_back(a, entry, path))
        return 0;

    if (!(err = volume_accept(job->volume, entry, path))) {
        job_drop_pages(job, path);
        tell_accepted(a, path, state);
        err = check_file(job, path);
    }
    if (err == -EIGNORED)
        err = absence_accept(volume_binder(job->volume), entry);
    if (err == -EVANISHED || err == -ECANCELED)
        return err;
    if (err && err != -ENOENT && err != -EISDIR)
        job_errno(job, path, err);
    return 0;
}

/* A scrub may have held back from adopting it, in case a disk was absent. */
static int adopt_removal(void *context, const struct entry *entry, const char *path)
{
    struct accepting *a = context;
    struct binder *binder = volume_binder(a->job->volume);
    struct entry still;
    bool absent = false;
    bool is_due = !entry->damaged && (entry->is_dir || volume_adopts(a->job->volume, path));
    int err = is_due ? absence_check(binder, entry, &absent) : 0;

    if (!err && entry->is_dir && !entry->damaged)
        err = absence_accept_lost_mount(binder, entry);
    if (!err && absent && !entry->is_dir &&
        volume_find(a->job->volume, path, false, &still) == -ENOENT)
        tell_accepted(a, path, STATE_MISSING);
    return job_cancelled(a->job) ? -ECANCELED : err == -ECATALOG ? 0 : err;
}

static int accept_path(struct accepting *a, const char *path)
{
    struct job *job = a->job;
    struct entry entry;
    int err = check_file(job, path);

    a->unverifiable = err == -ECATALOG;
    bool is_gone = err == -ENOENT;
    if ((is_gone || err == -EISDIR) && volume_adopts_any(job->volume) &&
        (!a->only || a->only == STATE_MISSING))
        err = volume_walk(job->volume, path, adopt_removal, a);
    if (is_gone && (!err || err == -ENOENT))
        err = volume_walk(job->volume, path, check_absence, job);
    if (err && err != -EISDIR && err != -ECATALOG && err != -EIGNORED)
        return err;

    /* A walk cannot start from an entry that is itself damaged. */
    for (int is_dir = 0; is_dir < 2; is_dir++)
        if (volume_find(job->volume, path, is_dir, &entry) == -ECATALOG) {
            entry.damaged = true;
            return accept_entry(a, &entry, path);
        }
    return volume_walk(job->volume, path, accept_entry, a);
}

static int audit_entry(void *context, const struct entry *entry, const char *path)
{
    struct job *job = context;
    int err = entry->damaged ? -ECATALOG : entry->is_dir ? 0 : entry_audit(job->volume, entry);

    (void)path;
    return err && err != -ENOENT ? err : cancel_check(&job->cancel);
}

void accept_job(struct job *job)
{
    const char *only = json_text(job->request, "state");
    struct accepting a = {job};

    if (only && !state_find(only, &a.only)) {
        job_error(job, NULL, "%s is not a state", quoted(only));
        return;
    }
    for (size_t i = 0; i < job->path_count; i++) {
        int err = job_path_exists(job, job->paths[i]) ? accept_path(&a, job->paths[i]) : 0;
        if (err && err != -ENOENT)
            job_errno(job, job->paths[i], err);
    }
    if (a.gave_up_damage && !volume_walk(job->volume, "", audit_entry, job))
        home_set_mark(volume_upkeep(job->volume)->home, MARK_DAMAGED, false);
    if (!a.count && !job->result)
        job_notice(job, NULL, "nothing to accept; crcfs-verify looks for new findings");
    job_list_findings(job);
}
