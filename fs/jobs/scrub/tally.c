#include "fs/jobs/scrub/tally.h"

#include "common/path.h"
#include "fs/jobs/findings.h"
#include "fs/volume/home/backups.h"
#include "fs/volume/home/marks.h"
#include "fs/volume/upkeep/upkeep.h"

#define PROGRESS_INTERVAL (100 * NS_PER_MS)

static bool is_recent(const struct tally *tally, const struct finding *finding)
{
    return finding->first_seen >= tally->started / US_PER_S;
}

void tally_begin(struct tally *tally, struct job *job)
{
    *tally = (struct tally){
        .job = job,
        .started = realtime_ns() / NS_PER_US,
        .verbose = json_flag(job->request, "verbose"),
        .progress = json_flag(job->request, "progress"),
        .mark_fresh = json_flag(job->request, "mark_fresh"),
        .sharded = json_int(job->request, "shard"),
        .deep = json_flag(job->request, "deep"),
        .mutex = PTHREAD_MUTEX_INITIALIZER,
    };
    for (int64_t id = 0; tally->mark_fresh && !volume_next_finding(job->volume, id, &id);) {
        struct file_status status = {0};
        if (!entry_status(job->volume, &(struct entry){.id = id}, &status) &&
            is_recent(tally, &status.finding))
            ranges_add(&tally->known, (uint64_t)id, (uint64_t)id + 1);
        ranges_clear(&status.finding.ranges);
    }
}

void tally_clear(struct tally *tally)
{
    ranges_clear(&tally->known);
}

/* With tally.mutex held. */
static void tell_progress(struct tally *tally)
{
    if (!tally->progress || monotonic_ns() < tally->next_progress)
        return;
    tally->next_progress = monotonic_ns() + PROGRESS_INTERVAL;

    json_object *event = event_new("progress", NULL);
    uint64_t budget = (uint64_t)json_int(tally->job->request, "max_bytes");
    json_set_int(event, "files", (int64_t)tally->files);
    json_set_int(event, "bytes", (int64_t)tally->bytes);
    json_set_int(event, "total_bytes",
                 (int64_t)MIN(tally->total_bytes, budget ? budget : UINT64_MAX));
    job_emit(tally->job, event);
}

void tally_bytes(struct tally *tally, uint64_t checked, uint64_t expected)
{
    pthread_mutex_lock(&tally->mutex);
    tally->bytes += checked;
    tally->total_bytes += expected;
    tell_progress(tally);
    pthread_mutex_unlock(&tally->mutex);
}

static json_object *describe_part(const struct part *part)
{
    json_object *object = json_object_new_object();

    json_set_int(object, "offset", (int64_t)part->start);
    json_set_int(object, "length", (int64_t)(part->end - part->start));
    json_set_int(object, "of", (int64_t)part->size);
    return object;
}

void tally_file(struct tally *tally, const char *path, const struct part *part, int64_t id,
                enum state state, const struct finding *finding)
{
    pthread_mutex_lock(&tally->mutex);
    tally->files++;
    tally->states[state]++;
    tell_progress(tally);
    pthread_mutex_unlock(&tally->mutex);

    if (state_is_finding(state))
        tally->job->result |= JOB_FINDINGS;
    if (state == STATE_UNVERIFIABLE)
        tally->job->result |= JOB_TROUBLE;
    if (state == STATE_OK && !tally->verbose && part_is_whole(part))
        return;

    json_object *event = file_event(tally->job, path, id, state, finding);
    if (tally->mark_fresh && state_is_finding(state) && is_recent(tally, finding) &&
        !ranges_overlap(&tally->known, (uint64_t)id, (uint64_t)id + 1))
        json_set_bool(event, "fresh", true);
    if (!part_is_whole(part))
        json_object_object_add(event, "part", describe_part(part));
    job_emit(tally->job, event);
}

void tally_healed(struct tally *tally, const char *path, int64_t id, const struct finding *healed,
                  bool all)
{
    json_object *event = file_event(tally->job, path, id, STATE_HEALED, healed);

    pthread_mutex_lock(&tally->mutex);
    tally->files += all;
    tally->states[STATE_HEALED] += all;
    pthread_mutex_unlock(&tally->mutex);
    if (tally->mark_fresh)
        json_set_bool(event, "fresh", true);
    job_emit(tally->job, event);
}

void tally_error(struct tally *tally, const char *path, const struct part *part, int err)
{
    home_note_damage(volume_upkeep(tally->job->volume)->home, err);
    if (err == -ECATALOG)
        tally_file(tally, path, part, 0, STATE_UNVERIFIABLE, &(struct finding){0});
    else if (err == -ECANCELED) /* the scrub says so once, at its end */
        return;
    else if (err == -EMOVING)
        job_notice(tally->job, path, "skipped: %s", error_text(err));
    else if (err != -ENOENT && err != -ESTALE) /* those have just been removed */
        job_errno(tally->job, path, err);
    else if (tally->sharded)
        job_error(tally->job, path,
                  "has gone since it was listed; shards need a tree that stands still, such as a "
                  "snapshot");
}

static void add_if_untold(void *context, const char *path, int64_t id,
                          const struct file_status *status)
{
    struct tally *tally = context;
    bool told_here = status->state != STATE_MISSING && tally->states[status->state];
    bool told = status->attempted == tally->started && (told_here || tally->sharded);

    if (!told)
        tally_file(tally, path, &(struct part){0}, id, status->state, &status->finding);
}

void tally_untold(struct tally *tally)
{
    job_each_finding(tally->job, add_if_untold, tally);
}

static void log_scrub(const struct tally *tally, const struct scrub_row *row)
{
    struct job *job = tally->job;
    AUTO_FREE char *common = xstrdup(job->paths[0]);
    struct logged_scrub logged = {*row, common, .is_deep = tally->deep,
                                  .undigested = tally->deep ? tally->undigested : 0,
                                  .healed = tally->states[STATE_HEALED]};

    for (size_t i = 1; i < job->path_count; i++)
        while (!path_below(job->paths[i], common))
            path_trim(common);
    logged.is_selective = !job_includes(job, common) || json_flag(job->request, "findings") ||
                          json_array(job->request, "exclude") ||
                          json_object_object_get(job->request, "older_than");
    for (enum state state = 0; state < STATE_COUNT; state++)
        logged.findings += state_is_finding(state) ? tally->states[state] : 0;
    volume_log_scrub(job->volume, &logged);
}

void tally_store(const struct tally *tally, bool ended, bool complete)
{
    struct job *job = tally->job;
    struct scrub_row row = {tally->started, ended ? realtime_ns() / NS_PER_S : 0, complete,
                            tally->files, tally->bytes};

    log_scrub(tally, &row);
    if (json_flag(job->request, "findings")) /* a recheck does not pass for a scrub */
        return;
    for (size_t i = 0; i < job->path_count; i++)
        volume_note_scrub(job->volume, job->paths[i], &row);
}

/* What is known of the catalog that bears on the advice for these files. */
static void add_catalog_news(const struct tally *tally, json_object *summary)
{
    const struct home *home = volume_upkeep(tally->job->volume)->home;
    struct rewind rewind;

    if (tally->states[STATE_UNVERIFIABLE])
        json_set_name(summary, "advice", home_restore_advice(home).text);
    if ((tally->states[STATE_MODIFIED] || tally->states[STATE_MISSING]) &&
        home_was_rewound(home, &rewind)) {
        json_set_time(summary, "restored", rewind.at);
        json_set_time(summary, "restored_to", rewind.to);
    }
}

void tally_summarize(const struct tally *tally, struct pipeline *pipeline, bool complete)
{
    struct pipeline_stats stats = pipeline_stats(pipeline);
    json_object *event = event_new("summary", NULL);

    json_set_int(event, "files", (int64_t)tally->files);
    json_set_int(event, "bytes", (int64_t)tally->bytes);
    for (enum state state = 0; state < STATE_COUNT; state++)
        json_set_int(event, state_name(state), (int64_t)tally->states[state]);
    json_set_int(event, "maybe_cached", (int64_t)tally->maybe_cached);
    if (tally->deep)
        json_set_int(event, "without_digest", (int64_t)tally->undigested);
    json_set_bool(event, "complete", complete);
    json_set_int(event, "cpu_bytes", (int64_t)stats.cpu_bytes);
    json_set_int(event, "gpu_bytes", (int64_t)stats.gpu_bytes);
    add_catalog_news(tally, event);
    job_emit(tally->job, event);
}
