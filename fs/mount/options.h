/* The command line of crcfs. */
#pragma once

#include "fs/mount/mount.h"

struct options {
    const char *source, *mountpoint;
    bool foreground;
    bool allow_other, list_xattrs, no_poll, direct_writes, has_fsname;
    bool no_atime, no_diratime;
    unsigned max_read;
    unsigned long restrictions;
    struct volume_options volume;
    char *db, *alert;
    uint64_t alert_timeout;
    struct fuse_args fuse; /* what is left for libfuse */
};

/* Exits after --help, --version or a mistake. */
void options_parse(int argc, char **argv, struct options *options);

/* Adds restrictions, whatever the command line said of them. */
void options_restrict(struct options *options, unsigned long set);

void options_free(struct options *options);
