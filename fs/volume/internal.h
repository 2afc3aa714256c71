/*
 * Inside fs/volume.
 *
 * Locks, outermost first:
 *
 *   checkpoints.running
 *   file.io             orders a file's readers and writers; held across I/O
 *   volume.names        orders changes to the tree, and guards the table of files; recursive
 *   file.mutex          guards a file's ledger and finding; never held across file I/O
 *   intents.mutex
 *   the catalog's, checkpoints.mutex
 *   tree.mutex
 */
#pragma once

#include "common/thread.h"
#include "fs/volume/crash/checkpoint.h"
#include "fs/volume/crash/intent.h"
#include "fs/volume/home/home.h"
#include "fs/volume/record/file.h"
#include "fs/volume/tree/tree.h"

struct volume {
    char *source;
    struct volume_options options;
    struct store store;
    struct home home;
    struct catalog *catalog;
    struct settings settings;
    struct pipeline *pipeline;
    struct ledgers ledgers;
    struct tree tree;
    struct intents intents;
    struct checkpoints checkpoints;
    atomic_int failure;
    _Atomic uint64_t disagreements;
    struct hash_times hash_times;
    struct comparison stored_comparison; /* guarded by checkpoints.running */

    pthread_mutex_t names;
    struct hash_table files;
    int64_t next_record;
    _Atomic int64_t provisional_from;
    int64_t grafted_below;   /* provisional directories below this id may hold durable records */
    uint64_t era;            /* counts the changes that can outdate a directory's node.record */
    bool has_outdated_links; /* or may have, until bind_outdated_links() */
};

/*
 * Sums and files may have parted. The volume takes no more changes, blames no file, and keeps its
 * intents for the next owner to recover by. Returns `err`.
 */
int volume_fail(struct volume *volume, int err, const char *what);

/* recover.c: resolves what a crash left, before anything else uses the volume. */
int volume_recover(struct volume *volume);

/* comparison.c: at the start, and in each checkpoint. */
void comparison_load(struct volume *volume);
void comparison_store(struct volume *volume);
