/* The command line of crcfs. */
#pragma once

#include "fs/mount/mount.h"

struct options {
    const char *source, *mountpoint;
    bool foreground;
    bool allow_other, list_xattrs, no_poll, direct_writes;
    bool has_fsname, has_blksize, has_blkdev;
    bool no_atime, no_diratime;
    unsigned max_read;
    unsigned long restrictions;
    struct view view;
    struct volume_options volume;
    char *db, *alert;
    uint64_t alert_timeout;
    struct fuse_args fuse; /* what is left for libfuse */
};

/* Exits after --help, --version or a mistake. It looks at no file: that might wait for us. */
void options_parse(int argc, char **argv, struct options *options);
void options_free(struct options *options);

/* Replaces the name of the alert's program with its path, or exits. */
void options_find_alert(struct options *options);

/* The value of `option`, if it is NAME=VALUE with this name. Exits if it has the name alone. */
const char *option_value(const char *option, const char *name);

/* ---- usual_options.c ---- */

/* Takes any option that is not crcfs's own, and exits if it is refused. */
void usual_option_take(struct options *options, const char *option);

/* Completes libfuse's options. `restrictions` hold whatever the command line said of them. */
void usual_options_finish(struct options *options, const char *source, unsigned long restrictions);
