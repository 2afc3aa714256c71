#include "fs/volume/health.h"

#include "common/path.h"
#include "fs/volume/inquiry.h"
#include "fs/volume/store/device.h"
#include "fs/volume/upkeep/upkeep.h"

int volume_walk_incidents(struct volume *volume, incidents_visitor *visit, void *context)
{
    return catalog_walk_incidents(volume_catalog(volume), visit, context);
}

int volume_last_round(struct volume *volume, const char *path, struct round *round)
{
    AUTO_FREE char *above = xstrdup(path);
    struct round row;

    *round = (struct round){0};
    for (bool more = true; more; path_trim(above)) {
        more = *above;
        if (!catalog_get_round(volume_catalog(volume), above, &row) && row.started > round->started)
            *round = row;
    }
    return round->started ? catalog_add_rounds_below(volume_catalog(volume), path, round) : -ENOENT;
}

bool volume_has_unended_scrub(struct volume *volume, const char *path)
{
    struct scrub_row last;

    return (!volume_last_scrub(volume, path, &last) && !last.ended) ||
           catalog_has_unended_scrub(volume_catalog(volume), path, last.started);
}

void volume_note_round(struct volume *volume, const char *path, const struct round *round)
{
    struct entry entry;

    if (!volume_find(volume, path, true, &entry))
        catalog_put_round(volume_catalog(volume), path, round);
}

uint64_t volume_used_bytes(struct volume *volume)
{
    return store_used_bytes(home_store(volume_upkeep(volume)->home));
}
