/*
 * The recorded sums of the files under a path: a JSON manifest, of which the tool may make an SFV.
 *
 * Request: "part_size"; "skip" and "skip_inode", for the manifest itself. Events: "file", with a
 * "state" if it has a finding; after it, with a part size, each "part" and a "multipart". Their
 * paths are relative to the job's, or to its directory if it is a file.
 */
#include <endian.h>
#include <string.h>

#include "common/path.h"
#include "fs/jobs/manifest/manifest.h"
#include "fs/jobs/walker.h"

/* S3 builds no composite of CRC-64/NVME. */
#define COMPOSITE_SUMS (SUM_BIT(SUM_CRC32) | SUM_BIT(SUM_CRC32C))

struct exporting {
    struct job *job;
    uint64_t part_size;
    const char *skip;
    sum_set sums;
    uint64_t files, unsummed, incomplete;
};

static json_object *entry_event(const struct exporting *e, const char *type, const char *path)
{
    const char *name = path_below(path, e->job->paths[0]);

    return event_new(type, *name ? name : basename(path));
}

/* A composite is the CRC of the parts' CRCs, each big-endian. */
static void add_to_composite(struct known_sums *composite, const struct known_sums *part)
{
    for_each_sum(id, composite->known) {
        uint32_t bytes = htobe32((uint32_t)part->sums.value[id]);
        uint64_t crc = sums_compute(SUM_BIT(id), &bytes, sizeof(bytes)).value[id];
        composite->sums.value[id] = crc_combine(id, composite->sums.value[id], crc, sizeof(bytes));
    }
}

static int emit_parts(struct exporting *e, struct handle *handle, const char *path,
                      const struct file_status *status)
{
    struct known_sums composite = {status->total.known & e->sums & COMPOSITE_SUMS};
    uint64_t count = MAX(DIV_ROUND_UP(status->size, e->part_size), 1);

    for (uint64_t i = 0; i < count; i++) {
        struct range range = {i * e->part_size, MIN((i + 1) * e->part_size, status->size)};
        struct known_sums part = {status->total.known & e->sums};
        int err = job_cancelled(e->job) ? -ECANCELED : 0;
        for_each_sum(id, part.known)
            err = err ? err : handle_sum(handle, id, range, &e->job->cancel, &part.sums.value[id]);
        if (err)
            return err;

        json_object *event = entry_event(e, "part", path);
        json_set_int(event, "number", (int64_t)i + 1);
        json_set_int(event, "offset", (int64_t)range.start);
        json_set_int(event, "length", (int64_t)(range.end - range.start));
        manifest_put_sums(event, &part, true);
        job_emit(e->job, event);
        add_to_composite(&composite, &part);
    }

    json_object *event = entry_event(e, "multipart", path);
    json_set_int(event, "parts", (int64_t)count);
    for_each_sum(id, composite.known) {
        AUTO_FREE char *key = xasprintf("%s_composite", sum_name(id));
        AUTO_FREE char *value = xasprintf("%s-%llu", sum_base64(id, composite.sums.value[id]).text,
                                          (unsigned long long)count);
        json_set_text(event, key, value);
    }
    job_emit(e->job, event);
    return 0;
}

static int export_parts(struct exporting *e, const char *path, const struct file_status *status)
{
    AUTO_NODE struct node *node = NULL;
    struct handle *handle;
    struct inode inode;
    int err = volume_resolve(e->job->volume, path, &node, &inode);

    if (!err &&
        !(err = volume_open_file(e->job->volume, node,
                                 &(struct open_options){OPEN_DAMAGED | OPEN_NOATIME}, &handle))) {
        err = emit_parts(e, handle, path, status);
        handle_close(handle);
    }
    if (err == -EDAMAGE)
        job_error(e->job, path,
                  "a part ends inside damaged bytes, so it has no sum; repair the file");
    return err == -EDAMAGE ? 0 : err;
}

static bool is_skipped(const struct exporting *e, const char *path)
{
    AUTO_NODE struct node *node = NULL;
    struct inode inode;

    return e->skip && !strcmp(path, e->skip) &&
           !volume_resolve(e->job->volume, path, &node, &inode) &&
           inode.st.st_ino == (ino_t)json_int(e->job->request, "skip_inode");
}

static int export_entry(void *context, const struct entry *entry, const char *path)
{
    struct exporting *e = context;
    struct file_status status;

    if ((entry->is_dir && !entry->damaged) || is_skipped(e, path))
        return 0;
    int err = entry_status(e->job->volume, entry, &status);
    if (err) {
        if (err != -ENOENT)
            job_errno(e->job, path, err);
        return 0;
    }
    ranges_clear(&status.finding.ranges);
    if (!status.summed) {
        e->unsummed++;
        return 0;
    }

    json_object *event = entry_event(e, "file", path);
    if (!status.expected) /* the size on record is then the damaged file's */
        json_set_int(event, "size", (int64_t)status.size);
    manifest_put_sums(event, &(struct known_sums){status.total.known & e->sums, status.total.sums},
                      true);
    if (state_is_finding(status.state)) {
        json_set_text(event, "state", state_name(status.state));
        job_notice(e->job, path, "is %s; it is listed with the sums that it should have",
                   state_name(status.state));
        e->job->result |= JOB_FINDINGS;
    } else {
        e->incomplete += (e->sums & ~status.total.known) != 0;
    }
    job_emit(e->job, event);
    if (e->part_size && (err = export_parts(e, path, &status)) && err != -ECANCELED)
        job_errno(e->job, path, err);
    return err == -ECANCELED || (++e->files % 256 == 0 && job_cancelled(e->job)) ? -ECANCELED : 0;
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
    walker_close(walker);
}

void export_job(struct job *job)
{
    AUTO_FREE char *skip = json_name(job->request, "skip");
    struct exporting e = {job, (uint64_t)MAX(json_int(job->request, "part_size"), 0), skip,
                          volume_info(job->volume).sums & SUMS_CRC};
    const char *path = job->paths[0];

    if (!job_path_exists(job, path))
        return;
    int err = volume_walk(job->volume, path, export_entry, &e);
    count_unrecorded(&e);
    if (job_cancelled(job))
        job_error(job, path, "the export was stopped, so the manifest is incomplete");
    else if (err && err != -ENOENT)
        job_errno(job, path, err);
    else if (e.unsummed)
        job_error(job, path, "left out %s with no sum yet; run crcfs-verify, and export again",
                  format_files((int64_t)e.unsummed).text);
    else if (!e.files)
        job_error(job, path, "holds no recorded file, so the manifest is empty");
    if (e.incomplete)
        job_notice(job, path,
                   "some files lack a sum that was added later; crcfs-verify fills it in");
}
