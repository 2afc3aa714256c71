/* Inside fs/volume: an open file, and the steps that its readers and writers share. */
#pragma once

#include "fs/volume/record/finding.h"

/* The most that one read or write can touch. */
#define MAX_SEGMENTS (HANDLE_MAX_IO / SEGMENT_SIZE_MIN + 2)

struct handle {
    struct volume *volume;
    struct node *node;
    struct file *file;
    struct pipeline *pipeline;
    struct loan loan; /* holds the descriptor */
    unsigned flags;
    bool (*abandoned)(void *context);
    void *context;
    atomic_bool direct; /* the descriptor has O_DIRECT */
    atomic_bool adopted;
    struct inode opened;
    bool cache_is_stale;
    int64_t run, begun; /* of the scrub that has claimed it, and of its pass */
};

/* Gives the file at `fd` the record's mtime. Needs file.mutex. */
int mend_mtime(struct file *file, int fd);

/* ---- With file.io held ---- */

/* Exclusive. Forgets the sums, to take the content as it is now. */
int handle_forget(struct handle *handle, const char *reason);

/*
 * Reads and checks the whole segments in [offset, offset + length), as far as the file goes, into
 * a pipeline buffer. Returns the count, and says whether any of it is `damaged`.
 */
ssize_t check_segments(struct handle *handle, uint64_t offset, size_t length, uint8_t *buffer,
                       bool *damaged);

/* Exclusive. Sums `range` again from the disk, unchecked; bytes known to be bad if `replace`. */
int resum(struct handle *handle, struct range range, bool replace);

/* As pread_full(), of whole segments, by the handle's choice of cache or past it regardless. */
ssize_t read_segments(struct handle *handle, uint8_t *buffer, size_t length, uint64_t offset);
ssize_t read_uncached(struct handle *handle, uint8_t *buffer, size_t length, uint64_t offset);

/* A length of 0 means to the end. */
void drop_cached_pages(int fd, uint64_t offset, uint64_t length);

/* Where the disk next has data, or its size if nowhere. */
uint64_t next_data_on_disk(struct handle *handle, uint64_t offset, uint64_t disk_size);

/* ---- With file.io not held ---- */

/* If `result` is -EEDITED, adopts the file and says to try again, or puts an error in its place. */
bool adopt_and_retry(struct handle *handle, ssize_t *result, int *tries);

/* Reads whatever lacks the sum `id` in [start, end). */
int handle_fill(struct handle *handle, uint64_t start, uint64_t end, enum sum_id id);

/* Takes over `fd` and the reference to `file`. Needs volume.names. */
struct handle *handle_attach(struct node *node, struct file *file, int fd,
                             const struct inode *inode, const struct open_options *options);
