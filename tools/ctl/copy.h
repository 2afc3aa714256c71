/* A private copy of a catalog, taken from its volume's owner or from a backup. */
#pragma once

#include "common/tempfile.h"
#include "db/snapshot.h"
#include "tools/session.h"

struct copy {
    char *dir; /* of its file */
    int dir_fd;
    struct tempfile file;
    uint64_t size;
    struct catalog *catalog;
    struct settings settings;
    char *path;     /* inside the volume, that it was taken by */
    char *advice;   /* what to do if it is damaged; NULL unless it is of a volume */
    bool has_owner; /* it came from one that can remember damage */
    bool is_marked; /* which does */
};

/*
 * `from` is a backup, or a path in a volume. The copy is made in `dir` or, if that is NULL, in a
 * temporary directory. False, having said why, on failure; copy_drop() follows anyway.
 */
bool copy_take(struct copy *copy, const struct session *session, const char *from, const char *dir);

/*
 * Of an unmounted volume that cannot start: its catalog as it lies on the disk. It says nothing of
 * why that fails, which the try to start has told.
 */
bool copy_take_as_it_is(struct copy *copy, const struct session *session, const char *from);

/* Tells the volume's owner how a check of the copy has ended, if that is news. */
void copy_tell_owner(const struct copy *copy, const struct session *session, const char *from,
                     bool is_intact);

/* Reads all of it for damage, and says so if there is any. */
bool copy_is_intact(struct copy *copy, struct session *session, const char *from);

/*
 * Takes from a backup what would excuse a lost or truncated file: the wide intents of a volume that
 * was busy and, if it is for a copy of the tree, outside=adopt and the rules that adopt or
 * ignore. False, having said why, on failure.
 */
bool copy_make_strict(struct copy *copy, bool for_tree);

/* Closes the catalog, so that the file can be kept. */
void copy_seal(struct copy *copy);

/* Removes the file, unless it was kept. */
void copy_drop(struct copy *copy);

/* Whether `path` is a catalog, and not a working one. */
bool is_backup(const char *path);

/* Whether `path` is a volume's working catalog, to be reached only through its owner. */
bool is_working_catalog(const char *path);

/*
 * For backup and restore: gives the tree at `root` a copy of `from`. Returns the exit status, and
 * emits an event of type `what`. With `from` NULL, it is a copy of the tree's own catalog.
 */
int copy_into_tree(struct session *session, const char *what, const char *from, const char *root);

/* An event of type `what`, with the copy's size and its new path. */
json_object *copy_event(const struct copy *copy, const char *what, const char *catalog_path);
