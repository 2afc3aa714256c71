/* nosuid, nodev and noexec. A set of them is made of statvfs()'s ST_ flags. */
#pragma once

#include <sys/statvfs.h>

#include "fs/mount/mount_table.h"
#include "fs/volume/node/node.h"

/* Follows an option such as nosuid or suid. False for any other. */
bool restrictions_take(unsigned long *set, const char *option);

/* As options, with commas. */
struct short_text restrictions_text(unsigned long set);

unsigned long restrictions_of_line(const struct mount_line *line);

/* What a mount of `source`, a resolved path, needs so as to allow no more than the store does. */
int restrictions_of_source(const char *source, unsigned long *set, struct error *error);

/* For what is mounted inside the source, when the crcfs mount has only `in_force`. */
int restrictions_check_exec(unsigned long in_force, struct node *node);
bool restrictions_hide_device(unsigned long in_force, struct node *node);
