/* Inside fs/volume/record: the fields of a record in use. */
#pragma once

#include "common/hash.h"
#include "common/lock.h"
#include "crc/stream.h"
#include "fs/volume/record/ledger.h"

struct files {
    struct home *home;
    struct journal *journal;
    struct ledgers ledgers;
    file_listener *listener;
    void *context;

    struct lock lock; /* guards the table, and the references to what is in it */
    struct hash_table table;
};

struct file {
    struct files *files;
    int64_t id;
    bool copied;
    struct hash_link link;
    unsigned refs;
    atomic_bool orphan;
    atomic_bool unrecorded; /* it has no id, and is neither in the table nor in the catalog */
    _Atomic enum action action;
    atomic_int adoption_forbidden;

    struct shared_lock bytes;
    uint64_t version;
    uint64_t padding; /* of the next intent */
    uint64_t marked;  /* the catalog's ticket for file_mark_overwritten() */
    bool forgotten;

    struct lock lock;
    struct ledger ledger;
    struct finding finding;
    bool finding_dirty; /* its ranges are not as the catalog has them */
    unsigned menders;
    atomic_int healers;
    uint64_t changes_stored; /* ledger.changes, when it was last found to be due or not */
    struct fixity found;     /* the damaged file, for the history; see file_was_found_as() */
    struct stream *stream;   /* of a writer that fills it in order, or NULL; see digests.c */
    uint64_t zeros_allowed;
};

/* Take and drop file.lock. If the record has changed, the second asks for a checkpoint. */
void file_lock(struct file *file);
void file_unlock(struct file *file);

/* ---- With file.lock held ---- */

/* Puts the ledger and the finding in the catalog's open transaction. */
int record_store(struct file *file);

struct condition record_condition(const struct file *file);
enum action record_action(const struct file *file);
bool record_adopts(const struct file *file);
struct evidence record_evidence(const struct file *file, const struct inode *inode);

/* The one place where flags and the kind of finding change. False if it is not allowed. */
bool record_transit(struct file *file, enum transition transition);

/* Takes the inode's times, mode and owner. Its size is the ledger's business. */
void record_take_stamp(struct file *file, const struct inode *inode);

/* As file_notice(). */
void record_notice(struct file *file, const struct inode *inode);

bool record_is_mendable(const struct file *file);

/* As file_tell(). */
void finding_tell(struct file *file);

/* If it is RECORD_AWAITED, gives the history the sums that it has now. */
int finding_complete_history(struct file *file);

/* As file_observe(). */
int record_observe(struct file *file, const struct inode *inode);

/* Takes bytes out of any finding, which ends with the last of them. */
int finding_remove(struct file *file, enum transition end, struct range range);

/* incidents.c: its finding is about to be stored as damage, or has been ended by healing. */
void incident_found(const struct file *file);
void incident_healed(const struct file *file);

/* digests.c: as file_fixity(), but that takes in the stream first, by the second. */
struct fixity record_fixity(const struct file *file);
void record_catch_up(struct file *file);

/* digests.c: after a change. The first knows what it was. */
void record_follow_writer(struct file *file, const struct written *written, uint64_t old_size);
void record_drop_digests(struct file *file);
