/*
 * Changes a volume's settings, and tells them all.
 *
 * Request: "settings", a list of {"name", "value"}, with any path absolute. Event: "settings".
 */
#include <string.h>

#include "common/path.h"
#include "fs/jobs/job.h"
#include "fs/volume/home/backups.h"
#include "fs/volume/home/marker.h"
#include "fs/volume/upkeep/upkeep.h"

static int read_changes(struct job *job, struct setting_changes *changes)
{
    json_object *list = json_array(job->request, "settings");
    struct error error;
    int err = 0;

    for (size_t i = 0; i < json_length(list) && !err; i++) {
        json_object *item = json_object_array_get_idx(list, i);
        const char *name = json_text(item, "name");
        AUTO_FREE char *value = json_name(item, "value");

        name = name ? name : "";
        err = parse_setting(name, value ? value : "", changes, &error);
        if (err)
            job_error(job, NULL, "%s: %s", quoted(name), error.text);
    }
    return err;
}

static char *parity_dir_of(struct volume *volume)
{
    struct healing_settings healing = volume_healing(volume);

    return *healing.parity_dir
               ? xstrdup(healing.parity_dir)
               : path_join(volume_info(volume).source, HOME_NAME "/" DEFAULT_PARITY_DIR);
}

void add_healing_settings(json_object *object, struct volume *volume)
{
    struct healing_settings healing = volume_healing(volume);
    AUTO_FREE char *parity_dir = parity_dir_of(volume);

    json_set_int(object, "parity", healing.parity);
    json_set_name(object, "parity_dir", parity_dir);
    if (*healing.mirror)
        json_set_name(object, "mirror", healing.mirror);
    else
        json_set_text(object, "mirror", NULL);
    json_set_text(object, "heal", heal_mode_name(healing.heal));
}

static json_object *settings_event(struct volume *volume)
{
    struct volume_info info = volume_info(volume);
    struct home *home = volume_upkeep(volume)->home;
    AUTO_FREE char *backup_dir = home_backup_dir(home);
    json_object *event = event_new("settings", NULL);

    add_healing_settings(event, volume);
    json_object_object_add(event, "sums", checksum_names_json(info.sums & SUMS_CRC));
    json_object_object_add(event, "digests", checksum_names_json(info.digests));
    json_set_bool(event, "compare", info.sums & SUM_BIT(SUM_XXH3));
    json_set_text(event, "outside", info.adopt ? "adopt" : "refuse");
    json_set_int(event, "segment_size", info.segment_size);
    json_set_int(event, "backups", home_backup_settings(home).count);
    json_set_name(event, "backup_dir", backup_dir);
    return event;
}

static int change_backups(struct job *job, const struct setting_changes *changes)
{
    struct home *home = volume_upkeep(job->volume)->home;
    AUTO_FREE char *old_dir = home_backup_dir(home);
    struct backup newest;
    struct error error;
    int err = home_configure_backups(home, changes, true, &error);
    AUTO_FREE char *dir = home_backup_dir(home);

    if (err)
        job_error(job, NULL, "%s", error.text);
    else if (strcmp(dir, old_dir) != 0 && home_newest_backup(home, &newest) && !newest.is_absent &&
             path_below(newest.path, old_dir))
        job_notice(job, NULL,
                   "the backups in %s stay there; delete them once crcfs-verify has made one in %s",
                   quoted(old_dir), quoted(dir));
    return err;
}

static void change(struct job *job, const struct setting_changes *changes)
{
    unsigned old_parity = volume_healing(job->volume).parity;
    checksum_set old_digests = volume_info(job->volume).digests;
    AUTO_FREE char *old_dir = parity_dir_of(job->volume);
    struct error error;

    if (change_backups(job, changes))
        return;
    if (volume_configure(job->volume, changes, &error)) {
        job_error(job, NULL, "%s", error.text);
        return;
    }
    if (*error.text)
        job_notice(job, NULL, "%s", error.text);

    unsigned parity = volume_healing(job->volume).parity;
    AUTO_FREE char *dir = parity_dir_of(job->volume);
    if (old_parity && strcmp(dir, old_dir) != 0)
        job_notice(job, NULL,
                   "the parity in %s is not used any more; move its *.pack files to %s, or delete "
                   "them and let crcfs-verify make it anew",
                   quoted(old_dir), quoted(dir));
    else if (parity > old_parity)
        job_notice(job, NULL, "files that are there already get this parity from crcfs-verify");
    if (volume_info(job->volume).digests & ~old_digests)
        job_notice(job, NULL, "files that are there already get their digests from crcfs-verify");
}

void set_job(struct job *job)
{
    struct setting_changes changes = {0};

    if (!job_path_exists(job, job->paths[0]) || read_changes(job, &changes))
        return;
    if (changes_any_setting(&changes) && volume_info(job->volume).scratch)
        job_error(job, "", "is on a read-only medium, so its settings cannot be changed");
    else if (changes_any_setting(&changes))
        change(job, &changes);
    if (!job->result)
        job_emit(job, settings_event(job->volume));
}
