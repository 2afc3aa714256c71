/* Getting at a file again by a descriptor of it. */
#pragma once

#include <time.h>

#include "common/text.h"

/* A path to an open file, for the calls that take no O_PATH descriptor. */
struct short_text fd_path(int fd);

/* A new descriptor of the same file, with other flags, or a negative errno. */
int fd_reopen(int fd, int flags);

/* The same for reading, which leaves the file's atime alone if this process may ask for that. */
int fd_reopen_quietly(int fd, int flags);

/*
 * As fchmod(), futimens() and fgetxattr(), for an O_PATH descriptor too. That takes a walk through
 * /proc, which costs several times as much as the call. Each returns a negative errno on failure.
 */
int fd_set_mode(int fd, mode_t mode);
int fd_set_times(int fd, const struct timespec times[static 2]);
int fd_get_xattr(int fd, const char *name, void *value, size_t size);
