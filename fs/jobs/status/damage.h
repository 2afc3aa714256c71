/* The damage of the last twelve months, by disk and by month, over all of a volume. */
#pragma once

#include "fs/jobs/job.h"

#define RECENT_DAYS 30

/*
 * Adds "damage" to a "status" event: the disks that have had any, the worst of late first. Each has
 * "disk" and "device", or null; "found" and "healed", in all and for each of its "months"; how many
 * are "recent", of the last RECENT_DAYS; and the time of the "latest".
 */
int damage_describe(struct volume *volume, json_object *event);
