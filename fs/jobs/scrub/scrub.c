/*
 * The scrub: checks every file, then looks for missing ones, then lists the findings not yet told.
 *
 * Request: "engine", "threads", "cached", "deep", "read_only", "status" (for status_job()'s events
 * too); and what ../walker.h, queue.h, shard.h, budget.h and tally.h describe.
 */
#include "fs/jobs/scrub/scrub.h"

#include "fs/jobs/copies/copies.h"
#include "fs/volume/health.h"

/* Each reader may be making the parity of a stripe, which at 50% is 32 MiB. */
#define PARITY_MEMORY (68 * MIB)

bool scrub_should_stop(struct scrub *scrub)
{
    if (job_cancelled(scrub->job) || volume_failure(scrub->job->volume))
        scrub->stopped = true;
    return scrub->stopped;
}

/* For the progress bar. It also brings the inodes into the cache, for the scrub. */
static void count_bytes(struct scrub *scrub)
{
    struct walker *walker = walker_open(scrub->job, true);
    struct found_file found;

    while (!scrub_should_stop(scrub) && walker_next(walker, &found)) {
        AUTO_NODE struct node *node = NULL;
        struct inode inode;
        if (queue_is_due(scrub->queue, &found) &&
            !node_lookup(found.place.dir, found.place.name, &node, &inode))
            tally_bytes(&scrub->tally, 0, (uint64_t)inode.st.st_size / MAX(inode.st.st_nlink, 1));
        found_file_clear(&found);
    }
    walker_close(walker);
}

static bool open_pipeline(struct scrub *scrub, unsigned threads)
{
    struct pipeline_config config = volume_info(scrub->job->volume).engine;
    const char *engine = json_text(scrub->job->request, "engine");
    struct error error;

    if (engine)
        engine_find(engine, &config.engine);
    config.threads = threads ? threads : config.threads;
    if (pipeline_open(&config, &scrub->pipeline, &error))
        job_error(scrub->job, NULL, "%s", error.text);
    return scrub->pipeline;
}

/* It is no surprise if no file is due, or none has a finding. */
static bool all_were_excluded(const struct scrub *scrub)
{
    json_object *request = scrub->job->request;

    return json_array(request, "exclude") && !scrub->tally.files && !scrub->job->result &&
           (!scrub->shard || !shard_all_files(scrub->shard)) &&
           !json_object_object_get(request, "older_than") && !json_flag(request, "findings");
}

/* A spent budget does not end the walk. But after an error, some directory may have been missed. */
static void note_round(const struct scrub *scrub)
{
    struct job *job = scrub->job;
    struct round round = {scrub->tally.started / US_PER_S,
                          job->result & JOB_TROUBLE ? ROUND_FAILED
                                                    : (int64_t)queue_unrecorded(scrub->queue)};

    if (scrub->stopped || scrub->shard || json_array(job->request, "exclude") ||
        json_flag(job->request, "findings"))
        return;
    for (size_t i = 0; i < job->path_count; i++)
        volume_note_round(job->volume, job->paths[i], &round);
}

/* Of shards, the first answers for what none of them reads: missing and excluded files. */
static void conclude(struct scrub *scrub)
{
    struct job *job = scrub->job;
    bool has_the_rest = json_int(job->request, "shard") <= 1;

    if (scrub->shard && shard_has_failed(scrub->shard))
        scrub->stopped = true;
    if (has_the_rest && !scrub_should_stop(scrub))
        queue_find_missing(scrub->queue);
    if (parity_is_made(volume_sources(job->volume)))
        parity_tidy(volume_sources(job->volume), true, &job->cancel);
    volume_expire_displaced(job->volume);

    bool complete = !scrub_should_stop(scrub) && !scrub->spent;
    if (scrub->stopped)
        job_error(job, "", "the scrub was stopped before its end%s",
                  volume_info(job->volume).scratch ? "" : "; what it had checked is recorded");
    if (has_the_rest && complete && all_were_excluded(scrub))
        job_error(job, "", "--exclude leaves no file, so nothing was checked");
    if (has_the_rest) {
        tally_untold(&scrub->tally);
        scrub->tally.states[STATE_IGNORED] = queue_ignored(scrub->queue);
    }
    tally_store(&scrub->tally, true, complete);
    note_round(scrub);
    if (!job->result)
        after_clean_scrub(job, complete);
    board_remove(volume_scrubs(job->volume), &scrub->tally.posting);
    if (json_flag(job->request, "status") && !scrub->stopped)
        status_job(job);
    tally_summarize(&scrub->tally, scrub->pipeline, complete);
}

/* A private copy of a live catalog would blame files for every write since it was made. */
static bool is_refused(struct job *job)
{
    bool is_private = volume_info(job->volume).scratch;

    if (json_int(job->request, "shard") && (job->mountpoint || !is_private))
        job_error(job, "",
                  "is mounted, and shards need a tree that stands still; give --shard a snapshot "
                  "of the backing directory, or unmount it");
    else if (json_flag(job->request, "read_only") && !is_private)
        job_error(job, "",
                  "is mounted, and its daemon records what a scrub finds; leave out --read-only, "
                  "or check a snapshot, or unmount it");
    return job->result;
}

void scrub_job(struct job *job)
{
    bool cached = json_flag(job->request, "cached");
    unsigned threads =
        (unsigned)MIN((uint64_t)json_int(job->request, "threads"), PIPELINE_MAX_THREADS);
    unsigned readers = volume_readers(job->volume);
    struct sources *sources = volume_sources(job->volume);
    struct scrub scrub = {
        .job = job,
        .open_flags = OPEN_DAMAGED | OPEN_NOATIME | (cached ? 0 : OPEN_UNCACHED),
        .heals = !volume_info(job->volume).scratch,
        .one_by_one = json_int(job->request, "max_bytes"),
        .walking = PTHREAD_MUTEX_INITIALIZER,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
    };

    if (is_refused(job) || !open_pipeline(&scrub, threads))
        return;
    tally_begin(&scrub.tally, job);
    board_post(volume_scrubs(job->volume), &scrub.tally.posting);
    budget_init(&scrub.budget, job);
    scrub.queue = queue_open(job, &scrub.budget, scrub.tally.started);
    if (cached && readers > 1)
        readers = pipeline_default_threads();
    if (!cached)
        volume_evict_device(job->volume);
    if (parity_is_made(sources) && !cached)
        parity_evict(sources);
    if (parity_is_made(sources))
        readers = (unsigned)MIN(readers, PARITY_MEMORY / parity_stripe_memory(sources));
    if (scrub.tally.sharded) {
        scrub.shard = shard_open(job, scrub.queue, scrub.tally.started);
        tally_bytes(&scrub.tally, 0, shard_bytes(scrub.shard));
    } else if (scrub.tally.progress) {
        count_bytes(&scrub);
    }
    tally_store(&scrub.tally, false, false);
    volume_checkpoint(job->volume); /* so that a kill leaves a trace; the last tells any error */

    scrub.tally.reading_since = monotonic_ns();
    scrub_run_readers(&scrub, threads ? threads : readers);
    conclude(&scrub);

    if (scrub.shard)
        shard_close(scrub.shard);
    queue_close(scrub.queue);
    tally_clear(&scrub.tally);
    pipeline_close(scrub.pipeline);
}
