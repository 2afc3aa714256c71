/* Inside fs/volume: checkpoints, and the bracket that lets a change run beside one. */
#pragma once

#include "fs/volume/tree/node.h"

struct unsynced {
    struct node **nodes;
    size_t count;
    bool everything; /* too many to list: sync the store */
};

struct checkpoints {
    pthread_mutex_t running; /* held for a whole checkpoint; taken before any other lock */
    pthread_mutex_t mutex;   /* guards the rest */
    pthread_cond_t changed;
    pthread_t thread;
    bool started, stopping;
    atomic_bool wanted;
    unsigned side;       /* which counter a change that begins now joins */
    unsigned changes[2]; /* in progress */
    struct unsynced unsynced;
};

struct change {
    struct volume *volume;
    unsigned side;
};

/*
 * Brackets a change to files, from its intent to its sums. Begin with no lock held. It is refused
 * on a read-only volume, and while the catalog has too little room for its `demand`.
 */
int change_begin(struct volume *volume, enum demand demand, struct change *change);
void change_end(const struct change *change);

/* The next checkpoint must make this file or directory durable. */
void checkpoint_include(struct node *node);

/* The catalog has something to commit. */
void checkpoint_request(struct volume *volume);

/* Makes one node durable now. */
int checkpoint_sync_node(struct node *node);

/* Starts the thread that runs them. Call it once recovery is over. */
int checkpoints_start(struct volume *volume);

/* Runs the last one. */
int checkpoints_stop(struct volume *volume);
