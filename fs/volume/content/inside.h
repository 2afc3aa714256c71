/* Inside fs/volume/content: an open file, and the steps that its readers and writers share. */
#pragma once

#include "common/lock.h"
#include "crc/stream.h"
#include "fs/volume/content/mend.h"
#include "fs/volume/content/verify.h"
#include "fs/volume/record/segments.h"
#include "fs/volume/sources/parity.h"

/* The most that one read or write can touch. */
#define MAX_SEGMENTS (HANDLE_MAX_IO / SEGMENT_SIZE_MIN + 2)

/* How often a sum is begun again, for a file that is changed while it is being read. */
#define MAX_TRIES 8

struct content {
    struct home *home;
    struct journal *journal;
    struct binder *binder;
    struct sources *sources;
    struct pipeline *pipeline;
    struct lock transit;
    _Atomic uint64_t disagreements;
};

/* A pass whose slices go into digests; see digests.h. */
struct digesting {
    checksum_set set;
    struct stream *stream;  /* NULL once the pass is broken */
    struct known_sums crcs; /* of the slices so far */
    uint64_t version;       /* the file's, when they were read */
    int64_t mtime;          /* the record's, when it began */
};

/* A slice that has been read and checked. */
struct checked {
    struct range range;
    const uint8_t *data;
    struct known_sums sums; /* unknown if any of it is damaged */
    uint64_t version;
};

struct handle {
    struct content *content;
    struct node *node;
    struct file *file;
    struct pipeline *pipeline;
    uint32_t segment_size; /* the volume's */
    sum_set sums;          /* the record's */
    unsigned flags;
    struct backing backing;
    atomic_int own_fd; /* while the backing is diverted, what it was; otherwise below 0 */
    struct open_fd open_fd;
    struct inode opened;
    bool cache_is_stale, reads_disk;
    atomic_bool adopted;
    atomic_bool heals_in_part; /* healing all of the file has been tried, and has not ended it */
    atomic_bool unwritable;    /* that healing cannot write to it has been logged */
    struct pass pass;
    struct making *making; /* gets each slice that is verified, or NULL */
    int64_t making_at;     /* the record's mtime when that began */
    struct digesting digesting;
};

/* Whether bytes that fail their check are given all the same: by on_error=log, or by a rule. */
bool handle_serves_damage(struct handle *handle);

/* Whether it is ignored, or is served with a finding: then the disk says where data and end are. */
bool handle_goes_by_disk(struct handle *handle);

/* ---- As one of the file's readers or its writer ---- */

/*
 * Reads and checks the whole segments in [offset, offset + length), as far as the file goes, into
 * a pipeline buffer. Returns the count, and says whether any of it is `damaged`.
 */
ssize_t check_segments(struct handle *handle, uint64_t offset, size_t length, uint8_t *buffer,
                       bool *damaged);

/*
 * transit.c: as handle_stat(), for comparing with the record. A file in transit shows its original,
 * or gives -EMOVING.
 */
int handle_look(struct handle *handle, struct inode *inode);

/* As the writer. Forgets the sums, to take the content as it is now. */
int handle_forget(struct handle *handle, enum transition end);

/* mend.c: what the record has of the segment at `offset`. -ENOENT if there is none. */
int describe_segment(struct file *file, uint32_t segment_size, uint64_t offset,
                     struct bad_segment *bad);

/* mend.c: gives the file at `fd` the record's mtime. */
int mend_mtime(struct file *file, int fd);

/* mend.c: mending_put(), as the writer. */
int mending_put_locked(struct mending *mending, const struct bad_segment *bad, const void *data);

/* ---- As neither ---- */

/* As mending_open(), for a file that was last `seen` so. */
int mending_open_at(struct content *content, struct file *file, struct handle *handle,
                    struct stamp seen, struct mending **out);

/* The rest of mending_commit(), in place. The caller clears what is `right` again, unless NULL. */
int mending_finish(struct mending *mending, enum transition end, struct ranges *right);

/* After that: what the history is to say of it. */
struct amendment mending_amendment(struct mending *mending);

/*
 * scars.c: notes what the bad segments in `range` hold now. The second says whether they all hold
 * nothing but that and their true bytes, and -EDAMAGE if not. A `buffer` is a pipeline's.
 */
int scars_note(struct handle *handle, struct mending *mending, struct range range, uint8_t *buffer,
               const struct cancel *cancel);
int scars_check(struct handle *handle, struct mending *mending, uint8_t *buffer,
                const struct cancel *cancel);

/* verify.c: whether what an earlier run read of the handle's pass is what the inode holds now. */
bool pass_is_current(const struct handle *handle);

/* heal.c: for a program that has met damage in `range`. Whether any bytes are right again. */
bool heal_on_access(struct handle *handle, struct range range);

/* If `result` is -EDAMAGE, does that, and says whether to try again. */
bool heal_and_retry(struct handle *handle, ssize_t result, struct range range, int *tries);

/* transit.c: whether a file may be in transit, for all that can be told without a record. */
bool transit_is_suspected(const struct store *store, int fd, const struct inode *inode);

/* If `result` is -EEDITED, adopts the file and says to try again, or puts an error in its place. */
bool adopt_and_retry(struct handle *handle, ssize_t *result, int *tries);

/* Under outside=adopt, replaces the recorded sums if the file has been edited. */
int handle_follow_edit(struct handle *handle, const struct cancel *cancel);

/* Whether the mount has written to it since the record had this mtime. */
bool handle_was_written_since(struct handle *handle, int64_t mtime);

/* Checks the bytes that are known to be bad: -EDAMAGE as soon as one still is. */
int handle_recheck_finding(struct handle *handle, const struct cancel *cancel);

/* digests.c: the first only while the handle has a stream. */
void digesting_feed(struct handle *handle, const struct checked *slice,
                    const struct deputy *deputy);
void digesting_stop(struct handle *handle);

/* Reads whatever lacks the sum `id` in `range`. */
int handle_fill(struct handle *handle, struct range range, enum sum_id id,
                const struct cancel *cancel);

/* expected.c: at an open, ends the finding of a file that is now as it is expected to be. */
int expected_recheck(struct handle *handle, const struct cancel *cancel);

/* expected.c: what the disk holds, by a reading that leaves the record alone. */
int handle_read_disk(struct handle *handle, checksum_set set, const struct cancel *cancel,
                     struct fixity *found);

/*
 * expected.c: this `version` of the file has passed its CRCs, and failed a `recorded` digest.
 * Returns -EDAMAGE once that is a finding, or -ECHANGED if it is not so at a second look.
 */
int expected_disprove(struct handle *handle, const struct checksums *recorded, uint64_t version,
                      const struct cancel *cancel);

static inline bool handle_learns(const struct handle *handle)
{
    return !(handle->flags & OPEN_UNLEARNING);
}
