/* From a name in a manifest to a file below a directory: never above it, nor through a link. */
#pragma once

#include "fs/jobs/manifest/manifest.h"

struct locator;

/* The descriptor stays the caller's. */
struct locator *locator_open(int dir_fd);
void locator_close(struct locator *locator);

/*
 * Gives the path as the disk spells it, which the caller frees, and returns a descriptor of the
 * directory that holds it. With -ENOENT it still gives the path. Any other error has a message.
 */
int locator_find(struct locator *locator, const struct manifest_entry *entry, char **path,
                 struct error *error);
