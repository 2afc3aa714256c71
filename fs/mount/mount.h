/*
 * What the FUSE handlers share. A FUSE inode number is a node's number, and the `fh` of an open
 * file the address of its handle, unless it is a door: see doors.h.
 */
#pragma once

#define FUSE_USE_VERSION 312
#include <fuse_lowlevel.h>
#include <pthread.h>

#include "common/hash.h"
#include "fs/mount/channel.h"
#include "fs/mount/doors.h"
#include "fs/mount/listener.h"
#include "fs/mount/restrictions.h"
#include "fs/mount/view.h"
#include "fs/volume/namespace/names.h"
#include "fs/volume/volume.h"

#define MAX_THREADS 16

struct mount {
    struct volume *volume;
    struct namespace *namespace;
    struct node *root;
    struct fuse_session *session;
    const char *mountpoint;
    const char *address; /* of the socket */
    bool shared;         /* other users may come, so the kernel checks permissions */
    bool acts_as_callers;
    bool guards_root;
    bool list_xattrs;
    bool no_atime, no_diratime;
    unsigned max_read;          /* as the option gave it, or 0; libfuse wants it said twice */
    unsigned long restrictions; /* that the mount has */
    struct view view;
    struct channel channel;
    struct doors doors;
    struct listener *listener;
    dev_t device; /* of the mount */
    atomic_flag reads_far_ahead;
    atomic_uint dropping;               /* threads that are having the kernel drop pages */
    _Atomic uint64_t dropped_pages[64]; /* see refusals.c */
    bool may_bypass;
    pthread_mutex_t bypass_mutex;
    struct hash_table open_files; /* under direct_writes; guarded by that */
    _Atomic int64_t next_complaint;
};

extern const struct fuse_lowlevel_ops operations;

/* ---- request.c ---- */

/* These take no reference: the kernel holds one until its FORGET or RELEASE. */
struct mount *mount_of(fuse_req_t req);
struct node *node_of(fuse_req_t req, fuse_ino_t ino);
struct handle *handle_of(const struct fuse_file_info *info);

/* Replies with a negative errno of the volume's, or with success for 0. */
void reply_result(fuse_req_t req, int err);

/* An inode number that is unique in the mount, though subvolumes and nested mounts repeat them. */
ino_t visible_inode(const struct mount *mount, dev_t device, ino_t inode);

/* What the kernel is told of a node, and how long it may trust that. */
struct fuse_entry_param entry_of(fuse_req_t req, struct node *node, const struct inode *inode);

/* Hands the kernel the reference to `node`, unless there is an error. */
void reply_entry(fuse_req_t req, int err, struct node *node, const struct inode *inode);
void reply_attributes(fuse_req_t req, int err, struct node *node, const struct inode *inode);

/* Due once the caller is being killed, or the daemon is stopping. */
struct cancel cancel_of(fuse_req_t req);

struct identity {
    struct caller caller;
    fuse_req_t req;
    gid_t few_groups[32];
    gid_t *many_groups;
};

/* Frees what a local identity holds when it leaves its scope. */
#define AUTO_IDENTITY __attribute__((cleanup(identity_at_exit)))
void identity_at_exit(struct identity *identity);

/* NULL if the daemon acts as itself. `identity` starts as zeros. */
struct caller *caller_of(fuse_req_t req, struct identity *identity);

/* The same for a change of content, which loads the groups only if it needs them. */
struct caller *writer_of(fuse_req_t req, struct identity *identity);

/* ---- root_guard.c ---- */

#define AS_OWNER (-1)

/* `wanted` is that, or of R_OK, W_OK and X_OK. If it refuses, it has replied. */
bool root_guard_refuses(fuse_req_t req, fuse_ino_t ino, int wanted);

/* ---- statx.c ---- */

/* A `birth` of all zeros is none. */
void reply_statx(fuse_req_t req, const struct fuse_entry_param *entry, struct timespec birth);

/* ---- recasing.c ---- */

/* Whether `name` is being looked up for its file to be renamed to it, from another spelling. */
bool is_target_of_recasing(fuse_req_t req, struct node *dir, const char *name);

/* ---- bypass.c ---- */

/* On this kernel. If not, it logs why. */
bool bypass_is_possible(void);

/* Count a handle in and out, by the flags of its open. The first says if it bypasses the cache. */
bool bypass_open(struct mount *mount, struct node *node, int flags);
void bypass_close(struct mount *mount, struct node *node, int flags);

/* Whether the file's writers bypass the cache. */
bool bypass_has_writer(struct mount *mount, struct node *node);

/* Frees the counts of files that were never closed. */
void bypass_end(struct mount *mount);

/* ---- refusals.c ---- */

/* Before a reply that may leave a page of the file in the kernel's cache. */
void refusals_note_caching(struct mount *mount, fuse_ino_t ino);

/* After the reply to a `write` of which some bytes were `refused`. */
void refusals_drop(struct mount *mount, fuse_ino_t ino, struct range write, struct range refused);

/* ---- Handlers, as in struct fuse_lowlevel_ops. Each replies once. First, inodes.c ---- */

void op_lookup(fuse_req_t req, fuse_ino_t parent, const char *name);
void op_forget(fuse_req_t req, fuse_ino_t ino, uint64_t count);
void op_getattr(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *info);
void op_setattr(fuse_req_t req, fuse_ino_t ino, struct stat *attr, int which,
                struct fuse_file_info *info);
void op_access(fuse_req_t req, fuse_ino_t ino, int mask);
void op_readlink(fuse_req_t req, fuse_ino_t ino);
void op_statfs(fuse_req_t req, fuse_ino_t ino);

/* Clears a file's set-id bits at its open, where the caller's writes could leave them. */
int disarm_for_writing(fuse_req_t req, struct node *node);

/* ---- directories.c ---- */

void op_create(fuse_req_t req, fuse_ino_t parent, const char *name, mode_t mode,
               struct fuse_file_info *info);
void op_mknod(fuse_req_t req, fuse_ino_t parent, const char *name, mode_t mode, dev_t device);
void op_mkdir(fuse_req_t req, fuse_ino_t parent, const char *name, mode_t mode);
void op_symlink(fuse_req_t req, const char *target, fuse_ino_t parent, const char *name);
void op_link(fuse_req_t req, fuse_ino_t ino, fuse_ino_t parent, const char *name);
void op_unlink(fuse_req_t req, fuse_ino_t parent, const char *name);
void op_rmdir(fuse_req_t req, fuse_ino_t parent, const char *name);
void op_rename(fuse_req_t req, fuse_ino_t parent, const char *name, fuse_ino_t new_parent,
               const char *new_name, unsigned flags);
void op_opendir(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *info);
void op_readdir(fuse_req_t req, fuse_ino_t ino, size_t size, off_t offset,
                struct fuse_file_info *info);
void op_readdirplus(fuse_req_t req, fuse_ino_t ino, size_t size, off_t offset,
                    struct fuse_file_info *info);
void op_fsyncdir(fuse_req_t req, fuse_ino_t ino, int data_only, struct fuse_file_info *info);
void op_releasedir(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *info);

/* ---- files.c ---- */

/* Fills in the reply to an open or a create. The second closes the handle, and needs no reply. */
void describe_handle(struct mount *mount, struct node *node, struct handle *handle,
                     struct fuse_file_info *info);
void withdraw_handle(struct mount *mount, struct node *node, const struct fuse_file_info *info);

/* Whether reads through a handle with these flags are to leave the atime alone. */
bool keeps_atime(const struct mount *mount, int flags);

void op_open(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *info);
void op_read(fuse_req_t req, fuse_ino_t ino, size_t size, off_t offset,
             struct fuse_file_info *info);
void op_write(fuse_req_t req, fuse_ino_t ino, const char *data, size_t size, off_t offset,
              struct fuse_file_info *info);
void op_fallocate(fuse_req_t req, fuse_ino_t ino, int mode, off_t offset, off_t length,
                  struct fuse_file_info *info);
void op_lseek(fuse_req_t req, fuse_ino_t ino, off_t offset, int whence,
              struct fuse_file_info *info);
void op_fsync(fuse_req_t req, fuse_ino_t ino, int data_only, struct fuse_file_info *info);
void op_release(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *info);

/* ---- ioctl.c ---- */

void op_ioctl(fuse_req_t req, fuse_ino_t ino, unsigned command, void *argument,
              struct fuse_file_info *info, unsigned flags, const void *input, size_t input_size,
              size_t room);

/* ---- xattrs.c ---- */

void op_getxattr(fuse_req_t req, fuse_ino_t ino, const char *name, size_t size);
void op_setxattr(fuse_req_t req, fuse_ino_t ino, const char *name, const char *value, size_t size,
                 int flags);
void op_listxattr(fuse_req_t req, fuse_ino_t ino, size_t size);
void op_removexattr(fuse_req_t req, fuse_ino_t ino, const char *name);

/* ---- own_xattrs.c: the attributes that crcfs computes ---- */

/* Whether crcfs answers for this name, whatever the store has under it. */
bool is_own_xattr(const struct mount *mount, const char *name);

/* The caller frees `value`. */
int get_own_xattr(fuse_req_t req, struct node *node, const char *name, char **value);
