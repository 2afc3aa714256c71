/* From a name in a manifest to a file below a directory: never above it, nor through a link. */
#pragma once

#include "fs/jobs/manifest/manifest.h"

struct locator;

/* The descriptor stays the caller's. An absolute name has to begin with `root`, its real path. */
struct locator *locator_open(int dir_fd, const char *root);
void locator_close(struct locator *locator);

/* The path that was asked for, if the last file was found in another case or form; or NULL. */
const char *locator_respelt(const struct locator *locator);

/*
 * Gives the path as the disk spells it, which the caller frees, and returns a descriptor of the
 * directory that holds it, which lasts until the next call. With -ENOENT it still gives the path.
 * Any other error has a message.
 */
int locator_find(struct locator *locator, const struct manifest_entry *entry, char **path,
                 struct error *error);
