/*
 * Checks files against a manifest's sums, which the tool gives one at a time.
 *
 * Request: "dry_run". Each question is answered by {"path", "size", sums}, with the path below the
 * job's; or by nothing, at the end. Events: "file", whose state is `new` if it has just got its
 * record, `modified` if it would have but disagrees, and `different` if its record disagrees.
 */
#include <fcntl.h>

#include "common/path.h"
#include "fs/jobs/job.h"
#include "fs/jobs/manifest/manifest.h"
#include "fs/volume/content/expected.h"
#include "fs/volume/store/cache.h"

struct importing {
    struct job *job;
    const char *path;
    struct manifest_entry entry;
};

static void report(struct importing *i, const char *state, bool is_fine)
{
    json_object *event = event_new("file", i->path);

    json_set_text(event, "state", state);
    job_emit(i->job, event);
    if (!is_fine)
        i->job->result |= JOB_FINDINGS;
}

static int try_unrecorded(struct importing *i, struct node *node)
{
    AUTO_CLOSE int fd = node_open(node, O_RDONLY, NULL, NULL);
    struct known_sums actual = {i->entry.sums.known};
    uint64_t size;

    if (fd < 0)
        return fd;
    cache_drop(fd, 0, 0);

    int err = sum_unrecorded(fd, volume_pipeline(i->job->volume), &i->job->cancel, &actual, &size);
    if (!err) {
        bool agrees = manifest_agrees(&i->entry, &actual, size);
        report(i, state_name(agrees ? STATE_NEW : STATE_MODIFIED), agrees);
    }
    return err;
}

static int judge(struct importing *i, struct handle *handle, bool had_sums)
{
    struct known_sums total = {0};
    int err = had_sums ? 0 : handle_expect(handle, &i->entry.sums, &i->job->cancel);

    if (!err)
        err = handle_total(handle, &i->job->cancel, &total);

    struct file_status status = file_status(handle_file(handle));
    ranges_clear(&status.finding.ranges);
    if (state_is_finding(status.state))
        report(i, state_name(status.state), false);
    else if (err)
        return err;
    else if (!manifest_agrees(&i->entry, &total, status.size))
        report(i, "different", false);
    else
        report(i, state_name(had_sums ? STATE_OK : STATE_NEW), true);
    return 0;
}

static int import_file(struct importing *i)
{
    struct volume *volume = i->job->volume;
    bool dry_run = json_flag(i->job->request, "dry_run"), had_sums;
    AUTO_NODE struct node *node = NULL;
    struct handle *handle;
    struct inode inode;
    int err = volume_notice(volume, i->path, &had_sums);

    if (err || (err = volume_resolve(volume, i->path, &node, &inode)))
        return err;
    i->entry.sums.known &= volume_info(volume).sums;
    if (dry_run && !had_sums)
        return try_unrecorded(i, node);

    struct open_options options = {OPEN_DAMAGED | OPEN_NOATIME | (had_sums ? 0 : OPEN_UNCACHED),
                                   .cancel = i->job->cancel};
    if ((err = volume_open_file(volume, node, &options, &handle)))
        return err;
    err = judge(i, handle, had_sums);
    handle_close(handle);
    return err;
}

/* Returns 1, 0 at the end, or an error that ends the job. */
static int import_next(struct importing *i, char *text)
{
    struct job *job = i->job;
    ssize_t length = job_ask(
        job, (struct question){json_object_new_object(), text, .room = IMPORT_ANSWER_SIZE - 1});
    struct error error;

    if (length <= 0)
        return (int)length;
    text[length] = '\0';

    AUTO_JSON json_object *answer = json_tokener_parse(text);
    AUTO_FREE char *name =
        json_object_is_type(answer, json_type_object) ? json_name(answer, "path") : NULL;
    if (!name || manifest_get_sums(answer, &i->entry, &error))
        return -EPROTO;

    AUTO_FREE char *path = path_join(job->paths[0], name);
    i->path = path;
    int err = job_cancelled(job) ? -ECANCELED : import_file(i);
    if (err == -ENOENT || err == -ESTALE)
        report(i, state_name(STATE_MISSING), false);
    else if (err == -ECHANGED)
        job_error(job, path, "changed while it was being read, so it was not checked");
    else if (err && err != -ECANCELED)
        job_errno(job, path, err);
    return err == -ECANCELED ? err : 1;
}

void import_job(struct job *job)
{
    struct importing i = {job};
    AUTO_FREE char *text = xcalloc(IMPORT_ANSWER_SIZE, 1);
    int result;

    while ((result = import_next(&i, text)) > 0)
        continue;
    if (result == -ECANCELED)
        job_error(job, job->paths[0], "the import was stopped before its end; run it again");
    else if (result)
        job_errno(job, job->paths[0], result);
}
