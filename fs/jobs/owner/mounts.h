/* What the kernel's table of mounts says of crcfs's. No daemon has a say in that. */
#pragma once

#include <stdbool.h>

/* Whether `path` is in a mount that root made, or the user of this process. */
bool mount_is_trusted(const char *path);

/* The type of the file system that `path` is in, if that is known not to be crcfs. To be freed. */
char *mount_foreign_type(const char *path);

/* Where root or its owner has mounted the volume `source`, or NULL. The caller frees it. */
char *mount_of_source(const char *source);
