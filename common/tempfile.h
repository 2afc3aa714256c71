/*
 * A large file that nobody is to see before it is finished, and that a kill must not leave behind.
 *
 * It has no name while it is written. On a file system that cannot do that, as FUSE and NFS, it has
 * a hidden one and is locked. So whatever has such a name and no lock is a dead process's, and the
 * next to use that directory removes it.
 */
#pragma once

struct tempfile {
    int dir_fd; /* the caller's */
    int fd;
    char *name; /* or NULL */
};

#define NO_TEMPFILE ((struct tempfile){-1, -1})

/* Makes an empty file that only its owner can read. `dir_fd` must outlast it. */
int tempfile_open(struct tempfile *file, int dir_fd);

/* The same for a directory, which always has a name. It may be given plain files. */
int tempfile_open_directory(struct tempfile *file, int dir_fd);

/* Makes a file durable under `name`, in the place of whatever had that name. */
int tempfile_keep(struct tempfile *file, const char *name);

/* Removes it, unless it was kept. */
void tempfile_close(struct tempfile *file);

/* Removes what dead processes have left in a directory. Best effort. */
void tempfile_sweep(int dir_fd);
