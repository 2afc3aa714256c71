/*
 * Checks files against a manifest's checksums, which the tool gives one at a time.
 *
 * Request: "dry_run". Each question has the job's "path", and is answered by {"path", "size",
 * checksums, "inferred"}, with the path below that; or by nothing, at the end. Events: "file",
 * whose state is `new` if it has just got its record, `modified` if it would have but disagrees,
 * and `different` if its record disagrees. A file that the rules ignore is compared all the same,
 * and is `ignored` if it agrees.
 */
#include <fcntl.h>

#include "common/path.h"
#include "crc/stream.h"
#include "fs/jobs/job.h"
#include "fs/jobs/manifest/manifest.h"
#include "fs/volume/content/digests.h"
#include "fs/volume/content/expected.h"
#include "fs/volume/store/cache.h"

/*
 * Where only their length says what a list's sums are, a file that disagrees may be the sign of a
 * wrong guess. So until some file has agreed, up to this many wait for their verdict.
 */
#define MAX_WAITING 16

struct importing {
    struct job *job;
    struct manifest_entry entry; /* of the file in hand. Each here has its path for a name */
    bool swapped; /* as the files so far have shown its sums to be; a damaged one cannot */
    bool guess_holds, has_waited; /* the second, of the file in hand */
    size_t waiting_count;
    struct manifest_entry waiting[MAX_WAITING];
};

static void report(struct importing *i, const char *state, bool is_fine)
{
    json_object *event = event_new("file", i->entry.name);

    json_set_text(event, "state", state);
    job_emit(i->job, event);
    if (!is_fine)
        i->job->result |= JOB_FINDINGS;
}

/* A sum that the volume does not keep is not worth a reading, unless the entry has no other. */
static checksum_set choose_sums(struct importing *i)
{
    struct checksums *sums = &i->entry.fixity.sums;
    checksum_set worthy = volume_info(i->job->volume).kept | DIGESTS_ALL;

    if (sums->known & worthy && !i->entry.inferred)
        sums->known &= worthy;
    return manifest_needs(&i->entry);
}

/* Leaves it as it is. `state` is what to call it if it agrees. */
static int try_unrecorded(struct importing *i, struct node *node, enum state state)
{
    AUTO_CLOSE int fd = node_open(node, O_RDONLY, NULL, NULL);
    struct fixity actual;

    if (fd < 0)
        return fd;
    cache_drop(fd, 0, 0);

    int err = fixity_of_file(fd, choose_sums(i), volume_pipeline(i->job->volume), &i->job->cancel,
                             &actual);
    if (!err) {
        manifest_reconsider(&i->entry, &actual.sums);

        bool agrees = fixity_agrees(&i->entry.fixity, &actual);
        report(i, state_name(agrees ? state : STATE_MODIFIED), agrees);
    }
    return err;
}

/* The reading that gives a new file its sums also gives it the manifest's, and the volume's. */
static int read_file(struct importing *i, struct handle *handle, bool had_sums,
                     struct fixity *actual)
{
    struct reading reading = {choose_sums(i) | SUM_BIT(SUM_CRC32), .cancel = &i->job->cancel};
    int err = had_sums || i->has_waited ? 0 : handle_unlearn(handle);

    if (err)
        return err;
    if (!had_sums) {
        reading.wanted |= volume_info(i->job->volume).digests;
        file_note(handle_file(handle), NOTE_UNCOMPARED); /* in case this is stopped, or killed */
    }
    err = handle_fixity(handle, &reading, actual);
    if (!err)
        i->swapped ^= manifest_reconsider(&i->entry, &actual->sums);
    return err;
}

static bool must_wait(const struct importing *i)
{
    return !i->guess_holds && i->entry.inferred &&
           i->entry.fixity.sums.known & (HAVE_LOOKALIKES | SHORT_CRCS);
}

static int judge(struct importing *i, struct handle *handle, bool had_sums)
{
    struct file *file = handle_file(handle);
    struct fixity actual;
    int err = read_file(i, handle, had_sums, &actual);
    bool agrees = !err && checksums_agree(&actual.sums, &i->entry.fixity.sums);

    /* Every CRC of an empty file is 0. */
    i->guess_holds |= agrees && (actual.size || i->entry.fixity.sums.known & DIGESTS_ALL);
    if (agrees) {
        file_note(file, NOTE_COMPARED);
        err = had_sums ? 0 : handle_conclude(handle, &i->job->cancel);
    } else if (!err && !had_sums && must_wait(i)) {
        i->waiting[i->waiting_count] = i->entry;
        i->waiting[i->waiting_count++].name = xstrdup(i->entry.name);
        return 0;
    } else if (!err && !had_sums) {
        err = handle_hold(handle, &i->entry.fixity.sums, &i->job->cancel);
    }

    enum state finding = file_view(file).condition.finding;
    if (finding)
        report(i, state_name(finding), false);
    else if (err)
        return err;
    else if (!fixity_agrees(&i->entry.fixity, &actual))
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
    int err = volume_notice(volume, i->entry.name, &had_sums);

    if (err || (err = volume_resolve(volume, i->entry.name, &node, &inode)))
        return err;
    if (dry_run && !had_sums)
        return try_unrecorded(i, node,
                              rulebook_ignores(volume_rules(volume), i->entry.name, false)
                                  ? STATE_IGNORED
                                  : STATE_NEW);

    struct open_options options = {OPEN_DAMAGED | OPEN_NOATIME | (had_sums ? 0 : OPEN_UNCACHED),
                                   .cancel = i->job->cancel};
    options.flags |= dry_run ? OPEN_UNHEALED : 0;
    err = volume_open_file(volume, node, &options, &handle);
    if (err)
        return err == -EIGNORED ? try_unrecorded(i, node, STATE_IGNORED) : err;
    err = judge(i, handle, had_sums);
    handle_close(handle);
    return err;
}

/* -ECANCELED or 0, having told of any other error. */
static int import_entry(struct importing *i, const struct manifest_entry *entry)
{
    struct job *job = i->job;

    i->entry = *entry;
    if (i->swapped)
        manifest_swap(&i->entry);

    int err = job_cancelled(job) ? -ECANCELED : import_file(i);
    if (err == -ENOENT || err == -ESTALE)
        report(i, state_name(STATE_MISSING), false);
    else if (err == -ECHANGED || err == -EBUSY)
        job_error(job, i->entry.name, "changed while it was being read, so it was not checked");
    else if (err && err != -ECANCELED)
        job_errno(job, i->entry.name, err);
    return err == -ECANCELED ? err : 0;
}

/* Holds the files that have waited, unless the guess now seems wrong: -EBADMSG then. */
static int end_waiting(struct importing *i)
{
    bool seems_wrong = !i->guess_holds && i->waiting_count >= FEW_FILES &&
                       i->waiting[0].fixity.sums.known & HAVE_LOOKALIKES;
    int err = 0;

    i->guess_holds = i->has_waited = true;
    for (struct manifest_entry *entry = i->waiting; i->waiting_count; i->waiting_count--, entry++) {
        i->entry = *entry;
        if (seems_wrong)
            report(i, "different", false);
        else if (!err)
            err = import_entry(i, entry);
        free(entry->name);
    }
    i->has_waited = false;
    return seems_wrong ? -EBADMSG : err;
}

/* Returns 1, 0 at the end, or an error that ends the job. */
static int import_next(struct importing *i, char *text)
{
    struct job *job = i->job;
    ssize_t length = job_ask(job, (struct question){event_new("next", job->paths[0]), text,
                                                    .room = IMPORT_ANSWER_SIZE - 1});
    struct error error;

    if (length <= 0)
        return (int)length;
    text[length] = '\0';

    AUTO_JSON json_object *answer = json_tokener_parse(text);
    AUTO_FREE char *name =
        json_object_is_type(answer, json_type_object) ? json_name(answer, "path") : NULL;
    AUTO_FREE char *path = name ? path_join(job->paths[0], name) : NULL;
    struct manifest_entry entry = {path, .inferred = name && json_flag(answer, "inferred")};
    if (!name || fixity_from_json(answer, &entry.fixity, &error) || !entry.fixity.sums.known)
        return -EPROTO;

    int err = import_entry(i, &entry);
    if (!err && (i->guess_holds || i->waiting_count == MAX_WAITING))
        err = end_waiting(i);
    return err ? err : 1;
}

void import_job(struct job *job)
{
    struct importing i = {job};
    AUTO_FREE char *text = xcalloc(IMPORT_ANSWER_SIZE, 1);
    int result;

    while ((result = import_next(&i, text)) > 0)
        continue;

    int last = end_waiting(&i);
    result = result ? result : last;
    if (result == -ECANCELED)
        job_error(job, job->paths[0], "the import was stopped before its end; run it again");
    else if (result == -EBADMSG)
        job_error(job, job->paths[0],
                  "no file is held to the list, as none matches it; if it is right, say what its "
                  "sums are with --sum");
    else if (result)
        job_errno(job, job->paths[0], result);
}
