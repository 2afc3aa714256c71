/*
 * What the catalog knows of a path, without reading any file.
 *
 * Request: "max_age" in seconds, if it is to be enforced. Event: one "status" per path.
 */
#include "common/path.h"
#include "fs/jobs/job.h"

struct census {
    struct job *job;
    const char *path;
    uint64_t files, bytes, summed_files, summed_bytes, verified_files, verified_bytes;
    uint64_t findings, unverifiable;
    int64_t oldest_verified, waiting_since;
    uint64_t parity_bytes, without_parity, without_digests, healed;
    struct coverage_memo memo;
};

static json_object *comparison_figures(struct volume *volume)
{
    struct comparison seen = volume_comparison(volume);
    json_object *figures = json_object_new_object(), *hashes = json_object_new_object();

    for_each_sum(id, volume_info(volume).sums) {
        json_object *hash = json_object_new_object();
        json_set_int(hash, "bytes", (int64_t)seen.bytes[id]);
        json_set_int(hash, "nanoseconds", (int64_t)seen.ns[id]);
        json_object_object_add(hashes, checksum_name(id), hash);
    }
    json_set_int(figures, "disagreements", (int64_t)seen.disagreements);
    json_object_object_add(figures, "hashes", hashes);
    return figures;
}

void add_volume_stats(json_object *object, struct volume *volume)
{
    struct volume_info info = volume_info(volume);
    struct pipeline_stats stats = pipeline_stats(volume_pipeline(volume));
    int64_t findings;

    json_set_text(object, "engine", engine_name(info.engine.engine));
    json_set_text(object, "kernel", crc_kernel_name());
    json_set_int(object, "cpu_bytes", (int64_t)stats.cpu_bytes);
    json_set_int(object, "gpu_bytes", (int64_t)stats.gpu_bytes);
    json_set_int(object, "gpu_batches", (int64_t)stats.gpu_batches);
    json_set_int(object, "gpu_errors", (int64_t)stats.gpu_errors);
    if (!volume_count_findings(volume, &findings))
        json_set_int(object, "findings", findings);
    if (info.sums & SUM_BIT(SUM_XXH3))
        json_object_object_add(object, "compare", comparison_figures(volume));
}

static int64_t earlier(int64_t a, int64_t b)
{
    return a && b ? MIN(a, b) : a | b;
}

static int count_healed(void *context, const struct closed_finding *closed)
{
    struct census *census = context;

    census->healed +=
        closed->finding.state == STATE_HEALED && path_below(closed->path, census->path);
    return 0;
}

static int count_entry(void *context, const struct entry *entry, const char *path)
{
    struct census *census = context;
    struct volume *volume = census->job->volume;
    struct file_status status;
    struct coverage coverage;
    int err = entry->damaged  ? -ECATALOG
              : entry->is_dir ? -EISDIR
                              : entry_survey(volume, entry, &status, &census->memo, &coverage);

    (void)path;
    census->unverifiable += err == -ECATALOG;
    if (err)
        return err == -ECATALOG || err == -EISDIR || err == -ENOENT ? 0 : err;

    census->files++;
    census->bytes += status.size;
    census->summed_files += status.summed;
    census->summed_bytes += status.summed ? status.size : 0;
    census->verified_files += status.verified != 0;
    census->verified_bytes += status.verified ? status.size : 0;
    census->without_parity += !coverage.complete;
    census->without_digests += (volume_info(volume).digests & ~status.sums.known) != 0;
    census->parity_bytes +=
        coverage.bytes && entry_is_first_name(volume, entry) ? coverage.bytes : 0;
    census->findings += state_is_finding(status.state);
    census->oldest_verified = earlier(census->oldest_verified, status.verified);
    if (!state_is_finding(status.state))
        census->waiting_since =
            earlier(census->waiting_since, status.verified ? status.verified : status.changed);
    ranges_clear(&status.finding.ranges);
    return census->files % 1024 == 0 && job_cancelled(census->job) ? -ECANCELED : 0;
}

/* The latest scrub of `path` or of a directory above it, or NULL. */
static json_object *last_scrub(struct job *job, const char *path)
{
    struct scrub_row latest;

    if (volume_last_scrub(job->volume, path, &latest))
        return NULL;

    json_object *scrub = json_object_new_object();
    json_set_time(scrub, "started", latest.started / US_PER_S);
    json_set_time(scrub, "ended", latest.ended);
    json_set_bool(scrub, "complete", latest.complete);
    json_set_int(scrub, "files", (int64_t)latest.files);
    json_set_int(scrub, "bytes", (int64_t)latest.bytes);
    return scrub;
}

static json_object *status_event(struct job *job, const char *path, const struct census *census)
{
    struct volume_info info = volume_info(job->volume);
    json_object *event = event_new("status", path);

    json_set_name(event, "source", info.source);
    json_set_name(event, "catalog", info.catalog_path);
    json_set_bool(event, "mounted", job->mountpoint);
    if (job->mountpoint)
        json_set_name(event, "mountpoint", job->mountpoint);
    json_set_int(event, "segment_size", info.segment_size);
    json_object_object_add(event, "sums", checksum_names_json(info.sums));
    json_object_object_add(event, "digests", checksum_names_json(info.digests));
    json_set_text(event, "outside", info.adopt ? "adopt" : "refuse");
    add_healing_settings(event, job->volume);

    json_set_int(event, "files", (int64_t)census->files);
    json_set_int(event, "bytes", (int64_t)census->bytes);
    json_set_int(event, "summed_files", (int64_t)census->summed_files);
    json_set_int(event, "summed_bytes", (int64_t)census->summed_bytes);
    json_set_int(event, "verified_files", (int64_t)census->verified_files);
    json_set_int(event, "verified_bytes", (int64_t)census->verified_bytes);
    json_set_time(event, "oldest_verified", census->oldest_verified);
    json_set_int(event, "longest_wait",
                 census->waiting_since ? MAX(realtime_ns() / NS_PER_S - census->waiting_since, 0)
                                       : 0);
    json_set_int(event, "parity_bytes", (int64_t)census->parity_bytes);
    json_set_int(event, "files_without_parity", (int64_t)census->without_parity);
    json_set_int(event, "files_without_digests", (int64_t)census->without_digests);
    json_set_int(event, "healed", (int64_t)census->healed);
    json_object_object_add(event, "last_scrub", last_scrub(job, path));

    add_volume_stats(event, job->volume);
    json_set_int(event, "findings", (int64_t)census->findings); /* under this path alone */
    json_set_int(event, "unverifiable", (int64_t)census->unverifiable);
    return event;
}

static void report_path(struct job *job, const char *path)
{
    struct census census = {job, path};
    int err = volume_walk(job->volume, path, count_entry, &census);

    if (err && err != -ENOENT) {
        job_errno(job, path, err);
        return;
    }

    volume_walk_history(job->volume, count_healed, &census);

    json_object *event = status_event(job, path, &census);
    int64_t wait = json_int(event, "longest_wait");
    job_emit(job, event);
    if (census.findings)
        job->result |= JOB_FINDINGS;
    if (census.unverifiable)
        job_errno(job, path, -ECATALOG);
    if (json_object_object_get(job->request, "max_age") && wait > json_int(job->request, "max_age"))
        job_error(job, path, "a file has waited %s for a scrub; run crcfs-verify",
                  format_duration((uint64_t)wait).text);
}

void status_job(struct job *job)
{
    for (size_t i = 0; i < job->path_count; i++)
        if (job_path_exists(job, job->paths[i]))
            report_path(job, job->paths[i]);
}
