/*
 * When a file loses its set-id bits and capabilities.
 *
 * A program that runs with its owner's rights must lose them when somebody changes it. The mount
 * tells the kernel that it sees to this, and a local store does so by itself in a write that is
 * made as the caller. These are the cases that are left.
 */
#pragma once

#include "fs/volume/store/store.h"

enum set_id_cause {
    SET_ID_WRITE,   /* mergerfs would keep the bits, or refuse the write for their sake */
    SET_ID_REQUEST, /* chown(-1, -1), or a write by a root that lacks CAP_FSETID */
};

/* Whether it is a regular file with either bit. */
bool has_set_id(const struct inode *inode);

/* Whether the daemon has to clear them, when `uid` does that to the file. */
bool set_id_must_go(const struct inode *inode, enum set_id_cause cause, uid_t uid);

/* Clears bits and capabilities as a change of owner does, which any owner may. O_PATH will do. */
int set_id_clear(int fd);
