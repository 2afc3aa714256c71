/* A mount that was made for the daemon, which gets /dev/fd/N in place of a mountpoint. */
#pragma once

#include "common/log.h"

struct handed {
    char *point; /* NULL if the daemon is to mount by itself */
    dev_t device;
    unsigned long restrictions;
    bool allow_other, default_permissions;
};

/* N, if `argument` is /dev/fd/N and that is open on /dev/fuse. Otherwise -1. */
int handed_descriptor(const char *argument);

/* The caller frees `handed->point`. */
int handed_find(int fd, struct handed *handed, struct error *error);

/* Fail if `path`, which may be NULL, or the catalog that `source` remembers is behind the mount. */
int handed_check_path(const struct handed *handed, const char *path, struct error *error);
int handed_check_catalog(const struct handed *handed, const char *source, struct error *error);

int handed_check_restrictions(const struct handed *handed, unsigned long needed,
                              struct error *error);
