/*
 * Open regular files: the one checked way to their bytes and sums.
 *
 * Damage that cannot be healed is -EDAMAGE, and has become a finding by then.
 * Damage in the catalog is -ECATALOG.
 * Any number of threads may use a handle at once.
 */
#pragma once

#include "fs/volume/binding/bind.h"
#include "fs/volume/store/caller.h"

/* The most that one call reads, writes or verifies. */
#define HANDLE_MAX_IO (1 * MIB)

struct content;
struct handle;
struct sources;

struct content *content_open(struct home *home, struct journal *journal, struct binder *binder,
                             struct sources *sources, struct pipeline *pipeline);
void content_close(struct content *content);

/* A daemon that is told to stop gets no RELEASE for the files that are still open. */
void content_close_handles(struct content *content);

/* How many segments have passed one sum and failed another, since it was opened. */
uint64_t content_disagreements(const struct content *content);

/*
 * Before a change to a file's names or attributes: -EMOVING if `inode`, as store_stat() gave it, is
 * of a mover's unfinished copy. The record must take nothing from that.
 */
int content_refuse_in_transit(struct content *content, struct file *file, int dir_fd,
                              const char *name, const struct inode *inode);

enum open_flag {
    OPEN_WRITE = 1,
    OPEN_TRUNCATE = 2,     /* to nothing, whatever its state */
    OPEN_UNCACHED = 4,     /* read the disk, not the page cache */
    OPEN_NOATIME = 8,      /* where that is allowed */
    OPEN_DAMAGED = 16,     /* even if its size is wrong */
    OPEN_ANY_MODE = 32,    /* even if its mode keeps its owner, this process, from reading it */
    OPEN_BLINDLY = 64,     /* for recovery: do not compare it with its record */
    OPEN_STRICTLY = 128,   /* while this is open, an edit is a finding and is not adopted */
    OPEN_UNHEALED = 256,   /* damage that this meets is left as it is: for a dry run */
    OPEN_UNLEARNING = 512, /* bytes that have no sums do not get them */
};

struct open_options {
    unsigned flags;
    struct caller *caller;     /* of a truncation */
    struct pipeline *pipeline; /* NULL for the volume's */
    const struct place *place; /* a name of the node that must get an entry, or NULL for any */
    struct cancel cancel;      /* an open may have to read the whole file */
};

/*
 * Gives the file a record if it has none. An alias is checked first, unless it is only to be looked
 * at, and is never written. -ESTALE means that its name is to be looked up again.
 *
 * A file that the rules ignore opens to be read or written as it is. For whoever asks after its
 * sums, with OPEN_DAMAGED alone, it is -EIGNORED.
 */
int handle_open(struct content *content, struct node *node, const struct open_options *options,
                struct handle **out);
void handle_close(struct handle *handle);

/* For a file that has just been made. Takes over `fd`, and what bind_made() gave. */
struct handle *handle_of_new(struct content *content, struct node *node, struct file *file, int fd,
                             const struct inode *inode);

/* Whether pages that were cached before this open may be outdated. */
bool handle_cache_is_stale(const struct handle *handle);

/* Whether it has OPEN_UNCACHED, and the store could be made to honour that. */
bool handle_reads_disk(const struct handle *handle);

/* These stay the handle's. */
struct file *handle_file(const struct handle *handle);
struct node *handle_node(const struct handle *handle);

/* Of the backing file, as it is now. */
int handle_stat(struct handle *handle, struct inode *inode);

/* The size that a program is to find: the record's, unless that is not being followed. */
uint64_t handle_size(struct handle *handle);

/* -EDAMAGE if the file has been given another size outside the mount. */
int handle_check_size(struct handle *handle);

/*
 * Returns the count, short only at the end of the file, and points `data` into `buffer`, which is
 * one of the pipeline's.
 */
ssize_t handle_read(struct handle *handle, uint64_t offset, size_t length, void *buffer,
                    const void **data);

enum write_kind {
    WRITE_AT_OFFSET,
    WRITE_AT_END, /* `offset` is the size as the writer knows it, which may have changed outside */
    WRITE_MAPPED, /* pages that were read, of which a program has changed any part */
};

/* Returns the count, short if the store failed part of the way. */
ssize_t handle_write(struct handle *handle, uint64_t offset, size_t length, const void *data,
                     enum write_kind kind, struct caller *caller);

/* As ftruncate(), fallocate() and fsync(). A failed sync makes the volume read-only. */
int handle_truncate(struct handle *handle, uint64_t size, struct caller *caller);
int handle_allocate(struct handle *handle, int mode, uint64_t offset, uint64_t length,
                    struct caller *caller);
int handle_sync(struct handle *handle, bool data_only);

/* SEEK_DATA or SEEK_HOLE. Never shows a hole where the record has data. */
off_t handle_seek(struct handle *handle, uint64_t offset, int whence);

/*
 * The recorded CRC of `range`, which may end TO_THE_END. Reads what has no sums yet, and segments
 * that the range cuts. -ENODATA if the range reaches past the file. XXH3 takes a checked read of
 * the range, and that of the whole file is then kept until the next write.
 */
int handle_sum(struct handle *handle, enum sum_id id, struct range range,
               const struct cancel *cancel, uint64_t *value);
int handle_segment_sum(struct handle *handle, enum sum_id id, uint64_t index,
                       const struct cancel *cancel, uint64_t *value);

/* Gives up the sums and any finding, because the user says that the file is right as it is. */
int handle_accept(struct handle *handle);
