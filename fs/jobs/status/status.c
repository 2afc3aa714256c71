/*
 * What the catalog knows of a path, without reading any file. The tool draws the verdict.
 *
 * Request: "max_age" in seconds, if it is to be enforced. Event: one "status" per path, whose keys
 * are in docs/status.md.
 */
#include "common/path.h"
#include "fs/jobs/scrub/progress.h"
#include "fs/jobs/status/census.h"
#include "fs/jobs/status/damage.h"
#include "fs/volume/health.h"
#include "fs/volume/home/backups.h"
#include "fs/volume/home/marks.h"
#include "fs/volume/upkeep/upkeep.h"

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

static void add_settings(json_object *event, struct job *job)
{
    struct volume_info info = volume_info(job->volume);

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
}

static int add_rules(json_object *event, struct volume *volume, struct error *error)
{
    struct rulebook *book = volume_rules(volume);
    int err = volume_check_rules(volume, error);

    json_set_int(event, "rules", (int64_t)rules_count(rulebook_borrow(book)));
    rulebook_return(book);
    json_set_bool(event, "ignores", rulebook_has(book, ACTION_IGNORE));
    json_set_bool(event, "rules_damaged", err);
    return err;
}

static void add_catalog(json_object *event, struct volume *volume)
{
    const struct home *home = volume_upkeep(volume)->home;
    json_object *newest = NULL;
    struct backup backup;
    struct rewind rewind;

    if (home_newest_backup(home, &backup)) {
        newest = json_object_new_object();
        json_set_name(newest, "file", backup.path);
        json_set_time(newest, "time", backup.time);
        json_set_bool(newest, "absent", backup.is_absent);
    }
    json_set_int(event, "backups", home_backup_settings(home).count);
    json_object_object_add(event, "backup", newest);
    json_set_bool(event, "backup_failed", home_has_mark(home, MARK_BACKUP_FAILED));
    json_set_bool(event, "met_damage", home_has_mark(home, MARK_DAMAGED));
    json_set_time(event, "restored", home_was_rewound(home, &rewind) ? rewind.at : 0);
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

/* As volume_last_round(), or NULL. */
static json_object *last_round(struct job *job, const char *path)
{
    struct round round;

    if (volume_last_round(job->volume, path, &round))
        return NULL;

    json_object *object = json_object_new_object();
    json_set_time(object, "started", round.started);
    json_set_int(object, "age", MAX(realtime_ns() / NS_PER_S - round.started, 0));
    json_set_int(object, "unrecorded", MAX(round.unrecorded, 0));
    json_set_bool(object, "failed", round.unrecorded == ROUND_FAILED);
    return object;
}

/* What the catalog and the rules have for the path itself. */
static void add_subject(json_object *event, struct volume *volume, const char *path)
{
    AUTO_NODE struct node *node = NULL;
    struct inode inode;
    struct entry entry;
    bool is_dir = !volume_resolve(volume, path, &node, &inode) && node_type(node) == S_IFDIR;

    json_set_bool(event, "is_file", *path && !volume_find(volume, path, false, &entry));
    json_set_bool(event, "is_folder", !volume_find(volume, path, true, &entry));
    json_set_bool(event, "is_ignored",
                  *path && rulebook_ignores(volume_rules(volume), path, is_dir));
}

struct healings {
    const char *path;
    int64_t count;
};

static int count_healed(void *context, const struct closed_finding *closed)
{
    struct healings *healings = context;

    healings->count +=
        closed->finding.state == STATE_HEALED && path_below(closed->path, healings->path);
    return 0;
}

static void add_history(json_object *event, struct job *job, const char *path)
{
    struct healings healings = {path};
    int of_history = volume_walk_history(job->volume, count_healed, &healings);
    int of_damage = damage_describe(job->volume, event);

    json_set_int(event, "healed", healings.count);
    json_set_bool(event, "history_damaged", of_history || of_damage);
    json_object_object_add(event, "last_scrub", last_scrub(job, path));
    json_object_object_add(event, "last_round", last_round(job, path));
    json_set_bool(event, "unended_scrub", volume_has_unended_scrub(job->volume, path));
}

/* With nothing recorded, no file's wait would show that the scrubs have never begun. */
static void enforce_max_age(struct job *job, const char *path, json_object *event,
                            const struct census *census)
{
    if (census->longest_wait > json_int(job->request, "max_age"))
        job_error(job, path, "a file has waited %s for a scrub; run crcfs-verify",
                  format_duration((uint64_t)census->longest_wait).text);
    else if (!census->recorded && !json_object_object_get(event, "last_scrub") &&
             !json_flag(event, "is_ignored"))
        job_error(job, path, "has never been scrubbed; run crcfs-verify");
}

static void report_path(struct job *job, const char *path)
{
    AUTO_JSON json_object *event = event_new("status", path);
    struct census census;
    struct error of_rules;

    json_set_time(event, "time", realtime_ns() / NS_PER_S);
    add_subject(event, job->volume, path);
    add_settings(event, job);
    add_volume_stats(event, job->volume); /* the census narrows its "findings" to this path */

    int err = census_take(job, path, event, &census);
    if (err) {
        job_errno(job, path, err);
        return;
    }

    bool has_lost_rules = add_rules(event, job->volume, &of_rules);
    add_catalog(event, job->volume);
    add_history(event, job, path);
    json_object_object_add(event, "scrubs", scrubs_in_progress(job, path));
    job_emit(job, json_object_get(event));

    if (census.findings)
        job->result |= JOB_FINDINGS;
    if (has_lost_rules)
        job_error(job, "", "%s", of_rules.text);
    if (census.unverifiable)
        job_errno(job, path, -ECATALOG);
    else if (json_flag(event, "met_damage") && !json_flag(job->request, "status"))
        job_error(job, "", "its catalog was found damaged; crcfs-ctl check says where");
    if (json_object_object_get(job->request, "max_age"))
        enforce_max_age(job, path, event, &census);
}

void status_job(struct job *job)
{
    for (size_t i = 0; i < job->path_count; i++)
        if (job_path_exists(job, job->paths[i]))
            report_path(job, job->paths[i]);
}
