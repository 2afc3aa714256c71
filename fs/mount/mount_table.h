/* The kernel's table of mounts. Reading it asks no file system anything, so it never waits. */
#pragma once

#include "common/log.h"

struct mount_line {
    dev_t device;
    const char *point, *type, *source;
    const char *options, *fs_options; /* of the mount and of its file system, with commas */
};

struct mount_table {
    struct mount_line *lines;
    size_t count;
    struct libmnt_table *rows; /* which the lines point into */
};

/* mount_table_free() follows, even after an error. */
int mount_table_read(struct mount_table *table, struct error *error);
void mount_table_free(struct mount_table *table);

bool mount_line_has(const struct mount_line *line, const char *option);
