/* Inside fs/volume/journal: its fields, and what checkpoints ask of intents. */
#pragma once

#include <stdatomic.h>

#include "common/hash.h"
#include "common/lock.h"
#include "fs/volume/journal/intent.h"

struct intents {
    struct lock lock;
    struct hash_table table;
    int64_t last_serial;
    uint64_t epoch;   /* counts snapshots */
    uint64_t barrier; /* a ticket that every change waits for */
    bool moving;
    size_t wide_count, wide_content_count;

    /* Since the last snapshot: the waits that a wide intent would have saved, and where. */
    unsigned misses;
    int64_t common[ANCESTRY_MAX];
    size_t common_count;
};

struct unsynced {
    struct node **nodes;
    size_t count;
    bool everything; /* too many to list: sync the store */
};

struct journal {
    struct home *home;
    struct catalog *catalog;
    journal_flusher *flush;
    void *context;
    _Atomic int64_t next_id, provisional_from;
    int64_t era_from;
    uint64_t salt;
    struct era seen; /* the earlier era that was last asked about; guarded by the names' lock */
    struct intents intents;
    struct lock running; /* held for a whole checkpoint */
    atomic_bool wanted;

    struct lock lock; /* guards the rest */
    pthread_cond_t changed;
    pthread_t thread;
    bool started, stopping;
    unsigned side;       /* which counter a change that begins now joins */
    unsigned changes[2]; /* in progress */
    struct unsynced unsynced;
};

/* Starts a new epoch; retires what has not been used in it. */
void intents_snapshot(struct intents *intents);
int intents_retire(struct journal *journal);

/* Of those that have not been retired. */
size_t intents_count(struct intents *intents);

/* Frees their memory. The catalog keeps their rows. */
void intents_free(struct intents *intents);
