/*
 * The locks of a volume. A thread takes them in the order below, and never two of one rank, so
 * none is recursive and no cycle of waits can form. Builds with assertions check that on each take.
 *
 * The catalog's own lock may be taken under any of them down to LOCK_INTENTS.
 */
#pragma once

#include <assert.h>

#include "common/thread.h"

enum lock_rank {
    LOCK_CHECKPOINT, /* journal: a whole checkpoint */
    LOCK_MATCHING,   /* binding: the one pass over a copied volume's records */
    LOCK_PACKS,      /* sources: the files that hold parity, with the rows that say where */
    LOCK_BYTES,      /* record: one file's bytes, for one slice */
    LOCK_TRANSIT,    /* content: diverting a handle to a pool's other copy of its file */
    LOCK_NAMES,      /* binding: the catalog's tree, and which node has which record */
    LOCK_MODES,      /* node: modes, against a moment's change to open a file */
    LOCK_MOVES,      /* node: a change to a directory, until the table of names has it */
    LOCK_FILES,      /* record: the table of records in use */
    LOCK_RECORD,     /* record: one record's fields; never held across file I/O */
    LOCK_INTENTS,    /* journal: the table of intents */
    LOCK_CHANGES,    /* journal: the changes in progress, and what they have touched */
    LOCK_TREE,       /* node: the tables of nodes and names; never held across I/O */
    LOCK_RULES,      /* rules: the volume's, against their replacement */
};

struct lock {
    pthread_mutex_t mutex;
    enum lock_rank rank;
};

/* One that readers share. A waiting writer holds new readers back. */
struct shared_lock {
    pthread_rwlock_t rwlock;
    enum lock_rank rank;
};

#define LOCK_INIT(rank) ((struct lock){PTHREAD_MUTEX_INITIALIZER, rank})
#define SHARED_LOCK_INIT(rank) \
    ((struct shared_lock){PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP, rank})

void lock_take(struct lock *lock);
void lock_drop(struct lock *lock);

void shared_lock_read(struct shared_lock *lock);
void shared_lock_write(struct shared_lock *lock);
void shared_lock_drop(struct shared_lock *lock);

/* For assert(): whether this thread holds a lock of that rank, and whether it holds none at all. */
bool lock_is_held(enum lock_rank rank);
bool no_lock_is_held(void);
