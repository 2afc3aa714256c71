/* Inside fs/volume: an edit, and its *edges*: the segments, two at most, that it keeps part of. */
#pragma once

#include "fs/volume/io/io.h"

struct edge {
    uint64_t index;
    uint8_t *data;
    size_t length;
    struct known_sums recorded; /* which `data` has been seen to match */
    bool patched;               /* its new sums come from edge_patched_sums() */
};

struct edit {
    /* What is asked. */
    struct handle *handle;
    const struct caller *caller;
    int (*perform)(struct edit *edit); /* on the disk; may shorten `range` */
    struct range range;                /* that gets `data`, or zeros; may extend the file */
    const uint8_t *data;
    bool truncates; /* to range.end */
    bool appends;   /* as for handle_write() */
    int mode;       /* these two are for fallocate() */
    struct range allocation;

    /* What is found on the way. */
    struct file *file;
    uint32_t segment_size;
    uint64_t size;
    struct inode before;
    uint8_t *buffer;
    struct edge edges[2];
    size_t edge_count;
    size_t written;
};

/* Whether it cuts bytes off the end of the file. */
static inline bool edit_shrinks(const struct edit *e)
{
    return e->truncates && e->range.end < e->size;
}

/* Reads and checks them. -EDAMAGE if one is bad, and the edit does not put it right. */
int edges_load(struct edit *e);

/* NULL if that segment is not an edge. */
struct edge *edge_find(struct edit *e, uint64_t index);

/* Puts the edit's bytes into an edge, and zeros between them and its old end. */
void edge_merge(const struct edit *e, struct edge *edge);

/* A CRC is linear, so a small change to an edge needs no second pass over the rest of it. */
bool edge_is_patchable(const struct edit *e, const struct edge *edge);
struct sums edge_patched_sums(const struct edit *e, const struct edge *edge);
