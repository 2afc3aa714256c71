/* What a volume has recorded of its disks, and of how much of them it has seen. For the jobs. */
#pragma once

#include "db/incidents.h"
#include "db/rounds.h"
#include "fs/volume/volume.h"

/* As catalog_walk_incidents(). */
int volume_walk_incidents(struct volume *volume, incidents_visitor *visit, void *context);

/* The latest of `path` or of a directory above it; or -ENOENT. */
int volume_last_round(struct volume *volume, const char *path, struct round *round);

/* Does nothing unless `path` is a recorded directory. */
void volume_note_round(struct volume *volume, const char *path, const struct round *round);

/* As store_used_bytes(). */
uint64_t volume_used_bytes(struct volume *volume);
