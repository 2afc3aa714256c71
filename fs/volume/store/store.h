/* The backing store: what it can be trusted with, and how to ask it about a file. */
#pragma once

#include <sys/stat.h>

#include "db/rows.h"

struct store {
    int root_fd;
    dev_t device;
    uint64_t mount_id;
    bool local;          /* inode numbers last, and syncfs() makes everything durable */
    bool trusts_ctime;   /* after a power cut, a file that was rewritten differs in size or ctime */
    bool caches_by_name; /* a hard link may show the size from before a write through another */
};

struct inode {
    struct stat st;
    int64_t birth; /* 0 unless it and the inode number can be relied on */
    bool foreign;  /* on another mount than the root */
};

/* Finds what kind of file system holds `path`. store_close() follows, even after an error. */
int store_open(struct store *store, const char *path);
void store_close(struct store *store);

/* Never follows a link. An empty name means `dir_fd` itself. */
int store_stat(const struct store *store, int dir_fd, const char *name, struct inode *inode);

/* By a path of any length from the root, following no link. -ENOENT if a part is no directory. */
int store_stat_path(const struct store *store, const char *path, struct inode *inode);

/* Makes all of the root's file system durable, with whatever lies under it if it is FUSE. */
int store_sync(const struct store *store);

/* See volume_readers(). */
unsigned store_readers(const struct store *store);

/* The parts of an inode that a record keeps. */
struct hint hint_of(const struct inode *inode);
bool hint_equal(struct hint a, struct hint b);
struct stamp stamp_of(const struct inode *inode);

/* Changes when the stamp does. Never 0. */
uint64_t stamp_digest(const struct inode *inode);

/* A path to an open file, for the calls that take no O_PATH descriptor. */
struct short_text fd_path(int fd);

/* A new descriptor of the same file, with other flags, or a negative errno. */
int fd_reopen(int fd, int flags);

/* Clears set-id bits as a change of owner does. `fd` may be O_PATH. */
int fd_clear_set_id(int fd);
