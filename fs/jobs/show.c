/* What the catalog holds of a file, without reading it. Event: one "show" per path. */
#include "fs/jobs/job.h"

static json_object *show_event(struct job *job, const char *path, int64_t id,
                               const struct file_status *status, const struct map *map)
{
    struct volume_info info = volume_info(job->volume);
    json_object *event = file_event(job, path, id, status->state, &status->finding);
    json_object *sums = json_object_new_object();
    checksum_set known = status->sums.known;

    json_set_text(event, "type", "show");
    json_set_int(event, "size", (int64_t)status->size);
    for_each_checksum(sum, info.kept | (known & DIGESTS_ALL))
        json_set_text(sums, checksum_name(sum),
                      known & SUM_BIT(sum) ? checksum_hex(&status->sums, sum).text : NULL);
    json_object_object_add(event, "sums", sums);
    json_set_time(event, "recorded", status->recorded);
    json_set_time(event, "verified", status->verified);
    if (state_is_finding(status->state))
        json_set_time(event, "first_seen", status->finding.first_seen);
    json_set_int(event, "segment_size", info.segment_size);
    json_set_int(event, "segments", (int64_t)map->segments);
    json_set_int(event, "segments_per_cell", (int64_t)map->segments_per_cell);
    json_set_text(event, "map", map->cells);
    return event;
}

static int show_file(struct job *job, const char *path)
{
    struct file_status status;
    struct coverage coverage;
    struct entry entry;
    struct map map;
    int err = volume_find(job->volume, path, false, &entry);

    if (!err)
        err = entry_map(job->volume, &entry, &map);
    if (!err)
        err = entry_survey(job->volume, &entry, &status, &(struct coverage_memo){0}, &coverage);
    if (err)
        return err;

    json_object *event = show_event(job, path, entry.id, &status, &map);
    AUTO_FREE char *displaced = entry_displaced(job->volume, &entry);
    if (displaced)
        json_set_name(event, "displaced", displaced);
    json_set_int(event, "parity", volume_healing(job->volume).parity);
    json_set_int(event, "parity_bytes", (int64_t)coverage.bytes);
    json_set_bool(event, "has_parity", coverage.complete);
    job_emit(job, event);
    if (state_is_finding(status.state))
        job->result |= JOB_FINDINGS;
    ranges_clear(&status.finding.ranges);
    return 0;
}

void show_job(struct job *job)
{
    for (size_t i = 0; i < job->path_count; i++) {
        const char *path = job->paths[i];
        int err = job_path_exists(job, path) ? show_file(job, path) : 0;
        if (err == -ENOENT)
            job_error(job, path,
                      "is not a file that has a record; crcfs-verify records a new file, and "
                      "crcfs-ctl status describes a directory");
        else if (err)
            job_errno(job, path, err);
    }
}
