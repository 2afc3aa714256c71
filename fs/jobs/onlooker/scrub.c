/*
 * An onlooker's scrub. The daemon reads each file from the disk and compares it with its sums, a
 * slice to a question, and records nothing. Files that are missing cannot be opened, and so are not
 * seen.
 *
 * Request: "verbose", "progress", "mark_fresh", "findings", "exclude" and "rate".
 */
#include "fs/jobs/onlooker/inside.h"
#include "fs/jobs/owner/door.h"

#define PROGRESS_INTERVAL (100 * NS_PER_MS)
#define TICK_MS 20
#define LINKED_SLOTS 131071 /* a prime; inode numbers that are near each other never share one */

struct scrubbing {
    struct job *job;
    int64_t next_progress;
    int64_t files, bytes, total_bytes, maybe_cached, unchecked, unrecorded;
    int64_t states[STATE_COUNT];

    /* Inode numbers of good files with several names. One that loses its slot is read again. */
    ino_t *linked;
};

struct verdict {
    enum state state, finding;
    struct ranges bad;
    bool unchecked;
};

static void tell_progress(struct scrubbing *s)
{
    if (!json_flag(s->job->request, "progress") || monotonic_ns() < s->next_progress)
        return;
    s->next_progress = monotonic_ns() + PROGRESS_INTERVAL;

    json_object *event = event_new("progress", NULL);
    json_set_int(event, "files", s->files);
    json_set_int(event, "bytes", s->bytes);
    json_set_int(event, "total_bytes", s->total_bytes);
    job_emit(s->job, event);
}

static int count_bytes(void *context, const struct readable *file)
{
    struct scrubbing *s = context;

    s->total_bytes += file->st.st_size / (off_t)MAX(file->st.st_nlink, 1);
    return 0;
}

/* Holes cost nothing, so no more than a slice is paid for. */
static void keep_pace(struct scrubbing *s, int64_t asked_at, int64_t bytes)
{
    int64_t rate = json_int(s->job->request, "rate");
    int64_t due = rate > 0 ? asked_at + MIN(bytes, (int64_t)HANDLE_MAX_IO) * NS_PER_S / rate : 0;

    for (int64_t left; (left = (due - monotonic_ns()) / NS_PER_MS) > 0 && !job_cancelled(s->job);)
        sleep_ms((unsigned)MIN(left, TICK_MS));
}

static void add_slice(struct scrubbing *s, json_object *slice, struct verdict *verdict)
{
    json_object *ranges = json_array(slice, "ranges");
    const char *finding = json_text(slice, "finding");
    enum state state = answered_state(slice);

    for (size_t i = 0; i < json_length(ranges); i++) {
        json_object *range = json_object_array_get_idx(ranges, i);
        uint64_t start = (uint64_t)json_int(range, "offset");
        ranges_add(&verdict->bad, start, start + (uint64_t)json_int(range, "length"));
    }
    if (!verdict->state || (verdict->state == STATE_UNREADABLE && state))
        verdict->state = state;
    if (!finding || !state_find(finding, &verdict->finding))
        verdict->finding = STATE_OK;
    verdict->unchecked |= state == STATE_NEW || json_flag(slice, "unchecked");
    s->maybe_cached += json_flag(slice, "maybe_cached");
    s->bytes += json_int(slice, "bytes");
    tell_progress(s);
}

static int check_file(struct scrubbing *s, int fd, struct verdict *verdict)
{
    uint64_t offset = 0;

    do {
        AUTO_JSON json_object *slice = NULL;
        int64_t asked_at = monotonic_ns();
        int err = job_cancelled(s->job) ? -ECANCELED : onlooker_ask(fd, DOOR_CHECK, offset, &slice);
        if (err)
            return err;
        add_slice(s, slice, verdict);
        keep_pace(s, asked_at, json_int(slice, "bytes"));
        offset = (uint64_t)json_int(slice, "next");
    } while (offset);
    return 0;
}

static bool has_finding(int fd)
{
    AUTO_JSON json_object *record = NULL;

    return !onlooker_ask(fd, DOOR_RECORD, 0, &record) && state_is_finding(answered_state(record));
}

/* A finding stands in for bytes that could not be checked. But this file is not missing. */
static enum state state_of(const struct verdict *verdict)
{
    if (verdict->state || !verdict->unchecked)
        return verdict->state;
    return verdict->finding && verdict->finding != STATE_MISSING ? verdict->finding : STATE_NEW;
}

static void report(struct scrubbing *s, const struct readable *file, const struct verdict *verdict)
{
    struct job *job = s->job;
    enum state state = state_of(verdict);
    bool is_fresh = state_is_finding(state) && !verdict->finding;

    if (state == STATE_OK && verdict->finding)
        job_notice(job, file->path,
                   "matches its sums, but stays on record as %s until the volume's owner runs "
                   "crcfs-verify",
                   state_name(verdict->finding));
    s->files += state != STATE_IGNORED;
    s->states[state]++;
    s->unchecked += state == STATE_NEW;
    s->unrecorded += is_fresh;
    job->result |= state_is_finding(state)       ? JOB_FINDINGS
                   : state == STATE_UNVERIFIABLE ? JOB_TROUBLE
                                                 : 0;
    if ((state == STATE_OK || state == STATE_IGNORED) && !json_flag(job->request, "verbose"))
        return;

    json_object *event =
        file_event(job, file->path, 0, state, &(struct finding){.ranges = verdict->bad});
    if (is_fresh && json_flag(job->request, "mark_fresh"))
        json_set_bool(event, "fresh", true);
    job_emit(job, event);
}

/* A good file is read once, however many names it has. Each name of a bad one gets its line. */
static int scrub_readable(void *context, const struct readable *file)
{
    struct scrubbing *s = context;
    ino_t *slot = &s->linked[file->st.st_ino % LINKED_SLOTS];
    struct verdict verdict = {0};

    if ((*slot && *slot == file->st.st_ino) ||
        (json_flag(s->job->request, "findings") && !has_finding(file->fd)))
        return 0;

    int err = check_file(s, file->fd, &verdict);
    if (err == -ECATALOG)
        verdict.state = STATE_UNVERIFIABLE;
    else if (err == -EMOVING)
        job_notice(s->job, file->path, "skipped: %s", error_text(err));
    else if (err && err != -ECANCELED && err != -ESTALE)
        job_errno(s->job, file->path, err);
    if (!err || verdict.state)
        report(s, file, &verdict);
    if (!err && !verdict.state && file->st.st_nlink > 1)
        *slot = file->st.st_ino;
    ranges_clear(&verdict.bad);
    return err == -ESTALE ? err : 0;
}

static void summarize(const struct scrubbing *s, bool complete)
{
    json_object *event = event_new("summary", NULL);

    json_set_int(event, "files", s->files);
    json_set_int(event, "bytes", s->bytes);
    for (enum state state = 0; state < STATE_COUNT; state++)
        json_set_int(event, state_name(state), s->states[state]);
    json_set_int(event, "maybe_cached", s->maybe_cached);
    json_set_bool(event, "complete", complete);
    json_set_bool(event, "onlooker", true);
    job_emit(s->job, event);
}

void onlooker_scrub(struct onlooker *onlooker)
{
    struct job *job = &onlooker->job;
    AUTO_FREE ino_t *linked = xcalloc(LINKED_SLOTS, sizeof(ino_t));
    struct scrubbing s = {job, .linked = linked};

    if (json_flag(job->request, "progress"))
        onlooker_walk(onlooker, true, count_bytes, &s);
    int64_t ignored = onlooker_walk(onlooker, false, scrub_readable, &s);
    s.states[STATE_IGNORED] += ignored;

    bool stopped = job_cancelled(job);
    if (stopped)
        job_error(job, "", "the check was stopped before its end");
    if (s.unchecked)
        job_error(job, NULL,
                  "could not check %s, for want of sums; the volume's owner or root records those "
                  "with crcfs-verify",
                  format_files(s.unchecked).text);
    if (!s.files && !job->result && s.states[STATE_IGNORED])
        job_error(job, job->paths[0], "nothing was checked, as %s", error_text(-EIGNORED));
    if (!s.files && !job->result && json_array(job->request, "exclude"))
        job_error(job, "", "--exclude leaves no file, so nothing was checked");
    if (s.unrecorded)
        job_warning(job, NULL,
                    "the volume has no finding yet for %s, as this check records nothing; tell "
                    "the volume's owner",
                    format_files(s.unrecorded).text);
    summarize(&s, !stopped);
}
