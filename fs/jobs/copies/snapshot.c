/*
 * Gives the tool a copy of the catalog, as the bytes of its questions. Backups, checks and
 * comparisons all work on such a copy, so that none of them holds up a mount.
 */
#include "db/snapshot.h"
#include "fs/jobs/job.h"

#define RETRY_MS 50

static int hand_over(void *job, void *data, size_t size)
{
    return job_cancelled(job)
               ? -ECANCELED
               : (int)job_ask(job, (struct question){json_object_new_object(), data, size});
}

void snapshot_job(struct job *job)
{
    if (!job_path_exists(job, job->paths[0]))
        return;

    /* Retires the intents, by which a user of the copy would take a file's word over the record. */
    int err = volume_checkpoint(job->volume);
    if (err && err == volume_failure(job->volume)) {
        job_errno(job, "", err);
        return;
    }
    for (unsigned tries = 1;
         (err = catalog_snapshot(job->catalog, hand_over, job)) == -EBUSY && !job_cancelled(job);
         tries++) {
        if (tries == 2000 / RETRY_MS)
            job_notice(job, "", "waiting for another program to finish reading its catalog");
        sleep_ms(RETRY_MS);
    }
    if (err)
        job_error(job, "", "cannot copy its catalog: %s",
                  catalog_strerror(err == -EBUSY ? -ECANCELED : err));
}
