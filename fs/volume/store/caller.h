/* Making a change as the user who asked for it. */
#pragma once

#include "common/util.h"

/* For whom a change is made. NULL stands for the process itself. */
struct caller {
    uid_t uid;
    gid_t gid;
    const gid_t *groups;
    size_t group_count;
    void (*load_groups)(struct caller *caller); /* unless NULL, the two above are not filled yet */
    bool permitted; /* the kernel has allowed the change, perhaps for a capability of theirs */
};

/*
 * Between these, the thread acts as the caller, so that the store sets owners, clears set-id bits
 * and keeps its reserved blocks by its own rules. They preserve errno.
 */
void caller_enter(const struct caller *caller);
void caller_leave(const struct caller *caller);

/*
 * For a thread that never leaves: it acts as that user, and sheds the process's other groups, which
 * it could not get back. With a uid of 0 it stays as it is.
 */
void caller_become(uid_t uid, gid_t gid);
