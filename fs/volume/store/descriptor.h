/* Getting at a file again by a descriptor of it. */
#pragma once

#include "common/text.h"

/* A path to an open file, for the calls that take no O_PATH descriptor. */
struct short_text fd_path(int fd);

/* A new descriptor of the same file, with other flags, or a negative errno. */
int fd_reopen(int fd, int flags);

/* The same for reading, which leaves the file's atime alone if this process may ask for that. */
int fd_reopen_quietly(int fd, int flags);
