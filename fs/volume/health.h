/* What a volume has recorded of its disks, and of how much of them it has seen. For the jobs. */
#pragma once

#include "db/incidents.h"
#include "db/rounds.h"
#include "fs/volume/volume.h"

/* As catalog_walk_incidents(). */
int volume_walk_incidents(struct volume *volume, incidents_visitor *visit, void *context);

/*
 * The latest of `path` or of a directory above it, with what later ones below it have left
 * unrecorded; or -ENOENT.
 */
int volume_last_round(struct volume *volume, const char *path, struct round *round);

/* Whether the last scrub of `path`, or a later one of a part, is running or was killed. */
bool volume_has_unended_scrub(struct volume *volume, const char *path);

/* Does nothing unless `path` is a recorded directory. */
void volume_note_round(struct volume *volume, const char *path, const struct round *round);

/* As store_used_bytes(). */
uint64_t volume_used_bytes(struct volume *volume);
