/* Comparing a file with its record, and leaving both as they are. */
#pragma once

#include "fs/volume/volume.h"

struct slice_verdict {
    enum state state;   /* ok, or what a scrub's finding would be */
    enum state finding; /* the kind of the one that is open, which may be out of date */
    struct ranges bad;  /* the caller clears these, even after an error */
    uint64_t bytes;     /* how many were gone over */
    uint64_t next;      /* where to go on, or TO_THE_END */
    bool unchecked, maybe_cached;
};

/* As answer_check() describes. `path_fd` is an O_PATH descriptor of the backing file. */
int compare_slice(struct volume *volume, struct file *file, int path_fd, uint64_t offset,
                  struct slice_verdict *verdict);
