/* What the catalog holds of a file, without reading it. Event: one "show" per path. */
#include "fs/jobs/show.h"

#include "fs/jobs/rules.h"

static json_object *show_event(struct volume *volume, const struct file_status *status,
                               const struct map *map)
{
    struct volume_info info = volume_info(volume);
    json_object *event = file_event(NULL, "", 0, status->state, &status->finding);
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

int show_record(struct volume *volume, const struct entry *entry, json_object **event)
{
    struct file_status status;
    struct coverage coverage;
    struct map map;
    int err = entry_map(volume, entry, &map);

    if (!err)
        err = entry_survey(volume, entry, &status, &(struct coverage_memo){0}, &coverage);
    if (err)
        return err;

    *event = show_event(volume, &status, &map);
    json_set_int(*event, "parity", volume_healing(volume).parity);
    json_set_int(*event, "parity_bytes", (int64_t)coverage.bytes);
    json_set_bool(*event, "has_parity", coverage.complete);
    ranges_clear(&status.finding.ranges);
    return 0;
}

static int show_file(struct job *job, const char *path)
{
    json_object *event;
    struct entry entry;
    enum state state;
    int err = volume_find(job->volume, path, false, &entry);
    enum action action = err ? ACTION_PROTECT : entry_action(job->volume, &entry, path);

    if (action == ACTION_IGNORE || (err == -ENOENT && is_ignored_file(job, path))) {
        job_emit(job, ignored_event(job, path));
        return 0;
    }
    if (!err)
        err = show_record(job->volume, &entry, &event);
    if (err)
        return err;

    json_set_name(event, "path", path);
    if (state_find(json_text(event, "state"), &state) && state_is_finding(state)) {
        file_event_add_places(job, event, path, entry.id, state);
        job->result |= JOB_FINDINGS;
    }

    AUTO_FREE char *displaced = entry_displaced(job->volume, &entry);
    if (displaced)
        json_set_name(event, "displaced", displaced);
    add_rule(event, job->volume, path, action);
    job_emit(job, event);
    return 0;
}

static void show_failed(struct job *job, const char *path, int err)
{
    if (err == -ENOENT)
        job_error(job, path,
                  "is not a file that has a record; crcfs-verify records a new file, and "
                  "crcfs-ctl status describes a directory");
    else
        job_errno(job, path, err);
}

void show_job(struct job *job)
{
    for (size_t i = 0; i < job->path_count; i++) {
        const char *path = job->paths[i];
        int err = job_path_exists(job, path) ? show_file(job, path) : 0;
        if (err)
            show_failed(job, path, err);
    }
}
