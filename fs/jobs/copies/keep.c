/*
 * The backup that a clean scrub leaves.
 *
 * It is made by the volume's owner, with no help from the tool. It gets its name only once it has
 * been checked and synced, and older ones go only after that. Failing to make one is no fault of
 * the scrub's, and so is only a notice. But damage that its check finds is an error.
 */
#include <fcntl.h>
#include <unistd.h>

#include "db/ballast.h"
#include "db/snapshot.h"
#include "fs/jobs/copies/copies.h"
#include "fs/volume/home/backups.h"
#include "fs/volume/home/marks.h"
#include "fs/volume/upkeep/upkeep.h"

#define RETRY_MS 50
#define MAX_TRIES 40

struct keeping {
    struct job *job;
    struct home *home;
    int dir_fd;
    struct tempfile file;
};

static int store(void *context, void *data, size_t size, uint64_t offset)
{
    struct keeping *k = context;

    return job_cancelled(k->job) ? -ECANCELED : pwrite_full(k->file.fd, data, size, offset);
}

/* Neither a quota nor a pool's one disk shows in the free space, so the room is also tried. */
static int check_room(const struct keeping *k)
{
    uint64_t size = catalog_size(home_catalog(k->home));

    if (!disk_can_spare(k->dir_fd, size))
        return -ENOSPC;

    int err = sys_result(fallocate(k->file.fd, 0, 0, (off_t)(size + DISK_MARGIN)));
    return err == -ENOSPC || err == -EDQUOT ? err : 0;
}

/* Another copy, or another program's query, is waited for only briefly. */
static int take_snapshot(struct keeping *k)
{
    for (unsigned tries = 1;; tries++) {
        int err = sys_result(ftruncate(k->file.fd, 0));
        if (!err)
            err = catalog_snapshot(home_catalog(k->home), store, k);
        if (err != -EBUSY || tries == MAX_TRIES)
            return err;
        sleep_ms(RETRY_MS);
    }
}

static int check_and_add(struct keeping *k)
{
    struct catalog *copy;
    struct error error;
    int err = catalog_open_private(k->file.fd, "", &copy, &error);

    if (err)
        return err;
    err = copy_verify(copy, &k->job->cancel);
    if (!err)
        home_set_mark(k->home, MARK_DAMAGED, false);
    if (!err)
        err = copy_drop_wide_intents(copy);
    if (!err)
        err = catalog_sync(copy);
    catalog_close(copy);
    return err ? err : backup_add(k->home, &k->file);
}

/* The catalog itself is worked on as the process, and all else as the volume's owner. */
static int make_backup(struct keeping *k)
{
    const struct caller *owner = home_owner(k->home);

    caller_enter(owner);
    int err = tempfile_open(&k->file, k->dir_fd);
    if (!err)
        err = check_room(k);
    caller_leave(owner);

    if (!err)
        err = take_snapshot(k);

    caller_enter(owner);
    if (!err)
        err = check_and_add(k);
    tempfile_close(&k->file);
    caller_leave(owner);
    return err;
}

static void tell_failure(const struct keeping *k, int err)
{
    AUTO_FREE char *dir = home_backup_dir(k->home);

    if (is_catalog_damage(err))
        job_error(k->job, "",
                  "the catalog is damaged (crcfs-ctl check says where), which says nothing against "
                  "any file. No backup was made or removed; %s",
                  home_restore_advice(k->home).text);
    else if (err == -EBUSY || err == -ECHANGED)
        job_notice(k->job, "", "no backup of its catalog was made, as that was too busy");
    else if (err && err != -ECANCELED)
        job_notice(k->job, "", "no backup of its catalog was made: %s: %s", quoted(dir),
                   err == -ENOSPC ? "there is too little room" : error_text(err));
}

static void keep(struct job *job, struct home *home)
{
    struct keeping k = {job, home};
    struct error error;

    caller_enter(home_owner(home));
    k.dir_fd = backup_dir_open(home, &error);
    caller_leave(home_owner(home));
    if (k.dir_fd < 0) {
        job_notice(job, "", "no backup of its catalog was made: %s", error.text);
        home_set_mark(home, MARK_BACKUP_FAILED, true);
        return;
    }

    int err = make_backup(&k);
    tell_failure(&k, err);
    home_note_damage(home, err);
    if (err != -ECANCELED)
        home_set_mark(home, MARK_BACKUP_FAILED, err);
    close(k.dir_fd);
}

/* Checking one file should not cost a copy of the whole catalog each time. */
static bool is_due(struct home *home, bool of_all)
{
    int64_t now = realtime_ns() / NS_PER_S;
    struct backup newest;

    return home_backup_settings(home).count &&
           (of_all || home_has_mark(home, MARK_BACKUP_FAILED) ||
            !home_newest_backup(home, &newest) || newest.is_absent ||
            newest.time / SECONDS_PER_DAY != now / SECONDS_PER_DAY);
}

void after_clean_scrub(struct job *job, bool complete)
{
    struct home *home = volume_upkeep(job->volume)->home;
    bool of_all = job_includes(job, "") && !json_flag(job->request, "findings");

    if (home_is_scratch(home))
        return;

    /* Whatever has changed since a backup is due at once, so "older_than" has hidden none of it. */
    if (of_all && complete)
        home_forget_rewind(home);

    /* If the checkpoint fails, so will the job's last one, which says why. */
    if (!is_due(home, of_all) || volume_checkpoint(job->volume) || !home_begin_backup(home))
        return;
    keep(job, home);
    home_end_backup(home);
}
