/*
 * Gives the tool a copy of the catalog, as the bytes of its questions. Backups, checks and
 * comparisons all work on such a copy, so that none of them holds up a mount.
 *
 * Request: "restarts", if the tool can drop what it has been given. It must then do so at each
 * question that is about "start". That also has the "advice" to give if the copy proves damaged,
 * and whether the catalog is "marked" as that. A tool that finds otherwise asks again with
 * "intact", true or false. That only changes the mark.
 */
#include "db/snapshot.h"
#include "fs/jobs/job.h"
#include "fs/volume/home/backups.h"
#include "fs/volume/home/marks.h"
#include "fs/volume/upkeep/upkeep.h"

#define RETRY_MS 50
#define MAX_STARTS 4

static int hand_over(void *context, void *data, size_t size, uint64_t offset)
{
    struct job *job = context;

    if (job_cancelled(job))
        return -ECANCELED;

    json_object *about = json_object_new_object();
    json_set_bool(about, "start", offset == 0);
    if (offset == 0) {
        const struct home *home = volume_upkeep(job->volume)->home;
        json_set_name(about, "advice", home_restore_advice(home).text);
        json_set_bool(about, "marked", home_has_mark(home, MARK_DAMAGED));
    }
    return (int)job_ask(job, (struct question){about, data, size});
}

static int copy_when_free(struct job *job)
{
    /* Retires the intents, by which a user of the copy would take a file's word over the record. */
    int err = volume_checkpoint(job->volume);

    if (err && err == volume_failure(job->volume))
        return err;
    for (unsigned tries = 1; !job_cancelled(job); tries++) {
        err = catalog_snapshot(volume_catalog(job->volume), hand_over, job);
        if (err != -EBUSY)
            return err;
        if (tries == 2000 / RETRY_MS)
            job_notice(job, "", "waiting for another program to finish reading its catalog");
        sleep_ms(RETRY_MS);
    }
    return -ECANCELED;
}

void snapshot_job(struct job *job)
{
    unsigned starts = json_flag(job->request, "restarts") ? MAX_STARTS : 1;
    int err = -ECHANGED;

    if (json_object_object_get(job->request, "intact")) {
        home_set_mark(volume_upkeep(job->volume)->home, MARK_DAMAGED,
                      !json_flag(job->request, "intact"));
        return;
    }
    if (!job_path_exists(job, job->paths[0]))
        return;
    while (err == -ECHANGED && starts--)
        err = copy_when_free(job);

    if (err && err == volume_failure(job->volume))
        job_errno(job, "", err);
    else if (err == -ECHANGED)
        job_error(job, "",
                  "its catalog changed too much while it was copied; try again when the volume is "
                  "less busy or has more room, or copy it to a faster disk");
    else if (err)
        job_error(job, "", "cannot copy its catalog: %s",
                  home_explain(volume_upkeep(job->volume)->home, err).text);
}
