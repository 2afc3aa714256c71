/* Inside fs/volume: a record in use. There is one `struct file` however many handles share it. */
#pragma once

#include "fs/volume/handle.h"
#include "fs/volume/ledger.h"

/* Not an error of the store's: the file was changed outside, and is to be adopted. */
#define EADOPT EREMCHG

/* The most that one read or write can touch. */
#define MAX_SEGMENTS (HANDLE_MAX_IO / SEGMENT_SIZE_MIN + 2)

struct file {
    struct volume *volume;
    int64_t id;
    bool copied;

    /* Guarded by volume.names. */
    struct hash_link link;
    unsigned refs, handles;
    struct node *node; /* while there are handles */
    bool orphan;

    atomic_uint strict_handles;

    pthread_rwlock_t io;
    uint64_t padding; /* of the next intent; guarded by `io` */
    bool forgotten;   /* its sums were given up while it was in use; likewise */

    pthread_mutex_t mutex;
    struct ledger ledger;
    struct finding finding;
};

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

/* ---- file.c. These four take volume.names, and the first three return a reference. ---- */

int file_get(struct volume *volume, int64_t id, struct file **out);
int file_new(struct volume *volume, const struct inode *inode, struct file **out);
int file_copy(struct file *file, struct file **out);
void file_put(struct file *file);

/* Writes the changes of every file in use to the catalog. */
int files_flush(struct volume *volume);

/* Whether recovery would drop its record, so that a change to it needs no intent. */
bool file_is_provisional(const struct file *file);

/* Take and release file.mutex. If the ledger has changed, the second asks for a checkpoint. */
void file_lock(struct file *file);
void file_unlock(struct file *file);

/* These take file.mutex. A copy of the record shares its `blank`, so leave that alone. */
struct record file_record(struct file *file);
uint64_t file_size(struct file *file);
bool file_has_finding(struct file *file);
struct file_status file_status(struct file *file);
void file_set_flag(struct file *file, enum record_flag flag);

/* ---- The rest need file.mutex. ---- */

/* Takes the inode's times, mode and owner into the record; its size is the ledger's business. */
void file_restamp(struct file *file, const struct inode *inode);

/* The same, after a change of our own that began when the inode was as `before`. */
void file_changed(struct file *file, struct node *node, const struct inode *before,
                  const struct inode *after);

/* finding.c: compares the inode with the record. -EDAMAGE or -EADOPT if the size differs. */
int finding_observe(struct file *file, const struct inode *inode);

/* These bytes differ from the record. Returns -EDAMAGE, -EADOPT, or -ECATALOG if that is to blame.
 */
int finding_mismatch(struct file *file, const struct inode *inode, uint64_t start, uint64_t end);

/* Whether a mismatch would be taken as an edit to follow, not as a finding. */
bool finding_is_adoptable(const struct file *file, const struct inode *inode);

int finding_add(struct file *file, enum state state, uint64_t start, uint64_t end);

/* These bytes are right, or gone. The finding closes with the last of them. */
int finding_remove(struct file *file, uint64_t start, uint64_t end, const char *reason);
int finding_close(struct file *file, const char *path, const char *reason);

/* mend.c: gives the file at `fd` the record's mtime. */
int mend_mtime(struct file *file, int fd);

/* ---- For read.c, write.c and their kin; file.io is held. ---- */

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

/* If `result` is -EADOPT, adopts the file and says to try again, or puts an error in its place. */
bool adopt_and_retry(struct handle *handle, ssize_t *result, int *tries);

/* Reads whatever lacks the sum `id` in [start, end). */
int handle_fill(struct handle *handle, uint64_t start, uint64_t end, enum sum_id id);

/* Takes over `fd` and the reference to `file`. Needs volume.names. */
struct handle *handle_attach(struct node *node, struct file *file, int fd,
                             const struct inode *inode, const struct open_options *options);
