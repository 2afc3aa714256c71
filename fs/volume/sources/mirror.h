/*
 * Inside fs/volume/sources: reading the mirror, a copy of the tree that is never written to.
 *
 * It is often on a disk that sleeps, or a server that has gone. So each read is an *errand* on a
 * thread of its own, for which the asker waits only so long. There are few such threads, and while
 * they are stuck, further reads fail at once: the mount's own threads stay free for other files.
 */
#pragma once

#include "fs/volume/home/home.h"

struct mirror;

/* Closing does not wait for an errand that is stuck. */
struct mirror *mirror_open(struct home *home);
void mirror_close(struct mirror *mirror);

/*
 * Refuses a directory that can never serve. If it `looks`, that may take two seconds, and one that
 * cannot serve just now leaves a warning in `error`.
 */
int mirror_check(struct mirror *mirror, const char *root, bool looks, struct error *error);

/* As pread_full(), of a regular file to which no link leads. Trouble with it all is logged once. */
ssize_t mirror_read(struct mirror *mirror, const char *path, uint64_t offset, size_t length,
                    void *buffer);
