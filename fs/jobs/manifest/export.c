/*
 * The recorded checksums of the files under a path: a JSON manifest, of which the tool may make any
 * other.
 *
 * Request: "skip" and "skip_inode", for the manifest itself; "announce", for a first event "volume"
 * with the "checksums" that it keeps; "report", for every file with its "state" and its times; and
 * what parts.h describes. Events: "file", with a "state" if it has a finding. Their paths are
 * relative to the job's, or to its directory if it is a file.
 */
#include "fs/jobs/manifest/export.h"

#include <string.h>

#include "fs/jobs/manifest/parts.h"
#include "fs/jobs/walker.h"

static bool is_report(const struct exporting *e)
{
    return json_flag(e->job->request, "report");
}

static bool is_skipped(const struct exporting *e, const char *path)
{
    AUTO_NODE struct node *node = NULL;
    AUTO_FREE char *skip = json_name(e->job->request, "skip");
    struct inode inode;

    return skip && !strcmp(path, skip) && !volume_resolve(e->job->volume, path, &node, &inode) &&
           inode.st.st_ino == (ino_t)json_int(e->job->request, "skip_inode");
}

static json_object *entry_event(const struct exporting *e, const char *name,
                                const struct file_status *status, const struct fixity *fixity)
{
    json_object *event = event_new("file", name);

    fixity_to_json(event, fixity);
    if (!json_flag(e->job->request, "announce")) /* the other formats have no use for these */
        checksums_to_base64_json(event, &fixity->sums);
    if (state_is_finding(status->state) || is_report(e))
        json_set_text(event, "state", state_name(status->state));
    if (is_report(e)) {
        json_set_time(event, "recorded", status->recorded);
        json_set_time(event, "verified", status->verified);
    }
    return event;
}

int export_file(struct exporting *e, const char *path, const struct file_status *status)
{
    struct job *job = e->job;
    const char *name = job_relative(job, path);
    struct fixity fixity = status_fixity(status);

    if (!status->summed && !is_report(e)) {
        e->unsummed++;
        return 0;
    }
    e->files++;
    if (!status->expected) /* a sum that the volume has given up may be left on some files */
        fixity.sums.known &= e->kept | DIGESTS_ALL;
    if (state_is_finding(status->state)) {
        job_notice(job, path, "is %s; any sums listed for it are those that it should have",
                   state_name(status->state));
        job->result |= JOB_FINDINGS;
    } else {
        e->incomplete += (e->kept & ~fixity.sums.known) != 0;
    }
    job_emit(job, entry_event(e, name, status, &fixity));
    return json_int(job->request, "part_size") > 0 ? parts_emit(job, path, name, &fixity) : 0;
}

static int export_entry(void *context, const struct entry *entry, const char *path)
{
    struct exporting *e = context;
    struct file_status status;

    if ((entry->is_dir && !entry->damaged) || is_skipped(e, path) ||
        entry_action(e->job->volume, entry, path) == ACTION_IGNORE)
        return 0;
    int err = entry_status(e->job->volume, entry, &status);
    if (err) {
        if (err != -ENOENT)
            job_errno(e->job, path, err);
        return 0;
    }
    ranges_clear(&status.finding.ranges);
    err = export_file(e, path, &status);
    return e->files % 256 == 0 && job_cancelled(e->job) ? -ECANCELED : err;
}

/* A manifest that silently left files out would pass every check. */
static void count_unrecorded(struct exporting *e)
{
    struct walker *walker = walker_open(e->job, true);
    struct found_file found;
    struct entry entry;

    while (!job_cancelled(e->job) && walker_next(walker, &found)) {
        e->unsummed += !is_skipped(e, found.path) &&
                       volume_find(e->job->volume, found.path, false, &entry) == -ENOENT;
        found_file_clear(&found);
    }
    e->has_ignored = walker_ignored(walker);
    if (walker_other_volume(walker))
        job_notice(e->job, walker_other_volume(walker),
                   "is a volume of its own; export it by itself");
    walker_close(walker);
}

void export_announce(const struct exporting *e)
{
    if (json_flag(e->job->request, "announce")) {
        json_object *event = event_new("volume", NULL);
        json_object_object_add(event, "checksums", checksum_names_json(e->kept));
        job_emit(e->job, event);
    }
}

void export_conclude(const struct exporting *e, int err)
{
    struct job *job = e->job;
    const char *path = job->paths[0];

    if (e->has_ignored)
        job_notice(job, path, "what the volume's rules ignore is left out");
    if (job_cancelled(job))
        job_error(job, path, "the export was stopped, so the manifest is incomplete");
    else if (err && err != -ENOENT)
        job_errno(job, path, err);
    else if (e->unsummed)
        job_error(job, path, "left out %s with no sum yet; run crcfs-verify, and export again",
                  format_files((int64_t)e->unsummed).text);
    else if (!e->files)
        job_error(job, path, "holds no recorded file, so the manifest is empty");
    if (e->incomplete)
        job_notice(
            job, path,
            "some files lack a sum that was added later, or a digest; crcfs-verify fills it in");
}

void export_job(struct job *job)
{
    struct exporting e = {job, volume_info(job->volume).kept};

    if (!job_path_exists(job, job->paths[0]))
        return;
    export_announce(&e);

    int err = volume_walk(job->volume, job->paths[0], export_entry, &e);
    count_unrecorded(&e);
    export_conclude(&e, err);
}
