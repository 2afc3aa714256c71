#include "fs/volume/node/listing.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "fs/volume/node/inside.h"

#define OPEN_LEVELS 32

struct listing {
    struct listing *up;
    struct node *dir;
    size_t depth;
    DIR *stream;   /* NULL while a level below is being read, unless this one is near the top */
    long position; /* at which it was closed */
};

static int open_stream(struct listing *listing)
{
    int fd = node_open(listing->dir, O_RDONLY | O_NOATIME, NULL, NULL);

    if (fd == -EPERM)
        fd = node_open(listing->dir, O_RDONLY, NULL, NULL);
    if (fd < 0)
        return fd;
    listing->stream = fdopendir(fd);

    int err = listing->stream ? 0 : -errno;
    if (err)
        close(fd);
    return err;
}

int listing_open(struct node *dir, struct listing *up, struct listing **out)
{
    struct listing listing = {up, dir, up ? up->depth + 1 : 0};
    int err = open_stream(&listing);

    if (err)
        return err;
    if (up && up->stream && up->depth >= OPEN_LEVELS) {
        up->position = telldir(up->stream);
        closedir(up->stream);
        up->stream = NULL;
    }
    node_get(dir);
    *out = xcalloc(1, sizeof(**out));
    **out = listing;
    return 0;
}

/* Saves the way back up a walk from the root, which would make the whole climb quadratic. */
static void cache_parent(const struct listing *listing)
{
    struct node *parent = listing->up->dir;
    AUTO_CLOSE int fd = openat(dirfd(listing->stream), "..", O_PATH | O_CLOEXEC);
    struct inode inode;

    if (fd >= 0 && !store_stat(parent->tree->store, fd, "", &inode) && inode.local &&
        node_is(parent, &inode))
        node_cache_fd(parent, fd);
}

struct listing *listing_close(struct listing *listing)
{
    struct listing *up = listing->up;

    if (listing->stream && up && !up->stream)
        cache_parent(listing);
    if (listing->stream)
        closedir(listing->stream);
    node_put(listing->dir, 1);
    free(listing);
    return up;
}

struct node *listing_dir(const struct listing *listing)
{
    return listing->dir;
}

int listing_fd(const struct listing *listing)
{
    return dirfd(listing->stream);
}

int listing_next(struct listing *listing, struct child *child)
{
    const struct dirent *next;

    if (!listing->stream) {
        int err = open_stream(listing);
        if (err)
            return err;
        seekdir(listing->stream, listing->position);
    }
    do {
        errno = 0;
        next = readdir(listing->stream);
        if (!next)
            return -errno;
    } while (!strcmp(next->d_name, ".") || !strcmp(next->d_name, "..") ||
             node_hides(listing->dir, next->d_name));

    snprintf(child->name, sizeof(child->name), "%s", next->d_name);
    child->type = DTTOIF(next->d_type);
    return 1;
}
