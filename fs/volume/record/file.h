/* Inside fs/volume: a record in use. There is one `struct file` however many handles share it. */
#pragma once

#include "fs/volume/io/handle.h"
#include "fs/volume/record/ledger.h"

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

/* These take volume.names. All but the last, which accepts NULL, return a reference. */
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

/* ---- With file.mutex held ---- */

/* Takes the inode's times, mode and owner into the record; its size is the ledger's business. */
void file_restamp(struct file *file, const struct inode *inode);

/* The same, after a change of our own that began when the inode was as `before`. */
void file_changed(struct file *file, struct node *node, const struct inode *before,
                  const struct inode *after);
