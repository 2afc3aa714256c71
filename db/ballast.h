/*
 * A file that holds disk space, to be given up when the catalog finds its disk full.
 *
 * A full quota counts as a full disk. statvfs() does not show one, so it is believed only when it
 * says that there is no room. That there is room is proved by taking it for a moment.
 */
#pragma once

#include "common/util.h"

#define BALLAST_SUFFIX "-ballast"

struct ballast {
    int fd; /* -1 for none */
    int dir_fd;
    char *name;
    uint64_t size, full_size;
    uint64_t lent; /* given up, and not yet taken back */
    bool is_short; /* since it was last whole with room to spare */
};

/* Whether the disk under `fd` is short of blocks or inodes. It does not see a quota. */
bool disk_is_nearly_full(int fd);

/*
 * Whether that disk can take so many bytes more, for something that is not needed, and still have
 * room for a catalog to work in. It does not see a quota either.
 */
#define DISK_MARGIN (16 * MIB)
bool disk_can_spare(int fd, uint64_t bytes);

/* Best effort: a catalog works without one. `dir_fd` must stay open as long as it does. */
void ballast_open(struct ballast *ballast, int dir_fd, const char *catalog_name);
void ballast_close(struct ballast *ballast);

/* Gives up a part, so that others cannot take it all. False when none is left. */
bool ballast_release(struct ballast *ballast);

/* Takes back as much as is still free of what it gave up, and of `freed` bytes more. */
void ballast_take_back(struct ballast *ballast, uint64_t freed);

/* Takes all that it lacks, if the disk can spare it. Returns whether the ballast is whole. */
bool ballast_restore(struct ballast *ballast);

/* Whether the disk or a quota would refuse it one more part. */
bool ballast_cannot_grow(const struct ballast *ballast);

/* Whether it and the disk's free space together are down to a quarter of its full size. */
bool ballast_is_nearly_spent(const struct ballast *ballast);
