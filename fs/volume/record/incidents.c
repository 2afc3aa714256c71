/* Counts damage against the disk that it is on. No sum depends on that, so errors are ignored. */
#include "db/incidents.h"

#include "fs/volume/record/inside.h"
#include "fs/volume/store/device.h"

static struct disk_name disk_of(const struct file *file)
{
    const struct home *home = file->files->home;
    AUTO_FREE char *path = NULL;
    bool has_name = !catalog_record_path(home_catalog(home), file->id, &path);

    return store_name_disk(home_store(home), has_name ? path : "");
}

void incident_found(const struct file *file)
{
    struct disk_name name = disk_of(file);

    catalog_add_incident(home_catalog(file->files->home), name.disk, name.device);
    disk_name_clear(&name);
}

void incident_healed(const struct file *file)
{
    struct disk_name name = disk_of(file);

    catalog_heal_incident(home_catalog(file->files->home), name.disk, file->finding.first_seen);
    disk_name_clear(&name);
}
