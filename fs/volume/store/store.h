/* The backing store: what it can be trusted with, and how to ask it about a file. */
#pragma once

#include <sys/stat.h>

#include "common/stamp.h"
#include "common/text.h"

struct store {
    int root_fd;
    dev_t device;
    uint64_t mount_id;
    bool local;        /* inode numbers last, and syncfs() makes everything durable */
    bool trusts_ctime; /* after a power cut, a file that was rewritten differs in size or ctime */
    bool zeroes_in_steps; /* zeroing a range can run out of space with part of it done */
    bool caches_by_name;  /* a hard link may show the size from before a write through another */
};

struct inode {
    struct stat st;
    struct timespec btime; /* whatever the store says of its birth, or all zeros */
    int64_t birth;         /* the same, but 0 unless it and the inode number can be relied on */
    bool foreign;          /* on another mount than the root */
    bool local;            /* not foreign, and the store is `local` */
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

/* How many readers keep the disk busy without making it seek. */
unsigned store_readers(const struct store *store);

/* The parts of an inode that a record keeps. */
struct hint hint_of(const struct inode *inode);
struct stamp stamp_of(const struct inode *inode);

/* Changes when the stamp does. Never 0. */
uint64_t stamp_digest(const struct inode *inode);

/* A path to an open file, for the calls that take no O_PATH descriptor. */
struct short_text fd_path(int fd);

/* A new descriptor of the same file, with other flags, or a negative errno. */
int fd_reopen(int fd, int flags);
