/* The figures of comparison mode. They count from the catalog's creation, across its owners. */
#include <string.h>

#include "fs/volume/internal.h"

struct comparison volume_comparison(struct volume *volume)
{
    struct comparison now = {volume->disagreements};

    for_each_sum(id, SUMS_ALL) {
        now.bytes[id] = volume->hash_times.bytes[id];
        now.ns[id] = volume->hash_times.ns[id];
    }
    return now;
}

/* Nothing depends on them, so figures that cannot be read start again. */
void comparison_load(struct volume *volume)
{
    struct comparison *stored = &volume->stored_comparison;

    if (catalog_get_comparison(volume->catalog, stored))
        *stored = (struct comparison){0};
    volume->disagreements = stored->disagreements;
    for_each_sum(id, SUMS_ALL) {
        volume->hash_times.bytes[id] = stored->bytes[id];
        volume->hash_times.ns[id] = stored->ns[id];
    }
}

void comparison_store(struct volume *volume)
{
    struct comparison now = volume_comparison(volume);

    if (memcmp(&now, &volume->stored_comparison, sizeof(now)) != 0 &&
        !catalog_admit(volume->catalog, DEMAND_GROW) &&
        !catalog_put_comparison(volume->catalog, &now))
        volume->stored_comparison = now;
}
