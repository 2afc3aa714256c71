/* The backing store: what it can be trusted with, and how to ask it about a file. */
#pragma once

#include <sys/stat.h>

#include "common/stamp.h"
#include "fs/volume/store/descriptor.h"
#include "fs/volume/store/filesystem.h"

struct store {
    int root_fd;
    dev_t device;
    struct filesystem fs;
    bool local;        /* inode numbers last, and syncfs() makes everything durable */
    bool trusts_ctime; /* after a power cut, a file that was rewritten differs in size or ctime */
    bool keeps_ctime;  /* see store_keeps_ctime() */
    bool zeroes_in_steps; /* zeroing a range can run out of space with part of it done */
    bool caches_by_name;  /* a hard link may show the size from before a write through another */
    bool is_uneven;       /* a pool of which some disks may ignore case, and others not */
};

struct inode {
    struct stat st;
    struct timespec btime; /* whatever the store says of its birth, or all zeros */
    int64_t birth;         /* the same, but 0 unless it and the inode number can be relied on */
    bool foreign;          /* on another mount than the root */
    bool local;            /* not foreign, and the store is `local` */
    bool mount_root;       /* something is mounted at its name */
    bool honours_direct;   /* O_DIRECT is known to read the disk, and never the cache */
};

/* Finds what kind of file system holds `path`. store_close() follows, even after an error. */
int store_open(struct store *store, const char *path);
void store_close(struct store *store);

/* Never follows a link. An empty name means `dir_fd` itself. */
int store_stat(const struct store *store, int dir_fd, const char *name, struct inode *inode);

/* By a path of any length from the root, following no link. -ENOENT if a part is no directory. */
int store_stat_path(const struct store *store, const char *path, struct inode *inode);

/* An O_PATH descriptor, by such a path. */
int store_open_path(const struct store *store, const char *path);

/* Of the last directory that there is on the way to `path`. `*rest` is the part below that. */
int store_stat_above(const struct store *store, const char *path, struct inode *inode,
                     const char **rest);

/* Makes all of the volume that is on the root's file system durable. */
int store_sync(const struct store *store);

/* The disk of a pool that holds a file, by its mountpoint; or NULL. The caller frees it. */
char *store_disk_of(const struct store *store, const char *path);

/* NFS and FUSE give a file that is deleted while it is open such a name, until it is closed. */
bool is_name_of_deleted(const char *name);

/* How many readers keep the disk busy without making it seek. */
unsigned store_readers(const struct store *store);

/* The parts of an inode that a record keeps. */
struct hint hint_of(const struct inode *inode);
struct stamp stamp_of(const struct inode *inode);

/* Changes when the stamp does. Never 0. */
uint64_t stamp_digest(const struct inode *inode);

/* Whether no program can change the file and leave its ctime. exFAT, for one, has no such time. */
bool store_keeps_ctime(const struct store *store, const struct inode *inode);
