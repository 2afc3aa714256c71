/*
 * Inside fs/volume/content: an edit, which is any change to a file's bytes or size; and its
 * *edges*, the segments, two at most, that it keeps part of.
 */
#pragma once

#include "fs/volume/content/inside.h"
#include "fs/volume/content/reconcile.h"

struct edge {
    uint64_t index;
    uint8_t *data;
    size_t length;
    struct known_sums recorded;
    bool damaged; /* `data` does not match those. It will after the edit, unless that insists */
};

struct edit {
    /* What is asked. */
    struct handle *handle;
    struct caller *caller;
    int (*perform)(struct edit *edit); /* on the disk */
    struct range asked;                /* for a truncation, its end is the size */
    const uint8_t *data;
    bool truncates;
    bool appends;      /* as WRITE_AT_END */
    bool may_keep_any; /* it lies in one segment, and any of its bytes may be the old ones */
    int mode;          /* for fallocate() */
    bool insists; /* it has been refused for damage, and a rule lets it go ahead all the same */

    /* What that comes to for the file as it is. A short write makes it less. */
    struct inode before;
    uint64_t old_size, new_size;
    struct range range; /* that gets `data`, or zeros; empty if the file only shrinks */
    size_t written;

    uint8_t *buffer;
    struct edge edges[2];
    size_t edge_count;
    struct range obstacle; /* the bad edge that it was refused for */
    bool leaves_damage;    /* it has changed bytes that keep their old sums */
};

/*
 * Reads and checks the edges. -EDAMAGE or -EIGNORED if one is bad, and the edit does not put it
 * right. If the edit insists, such an edge keeps its old sums instead, unless it is cut short.
 */
int edit_load_edges(struct edit *e);

/* NULL if that segment is not an edge. */
const struct edge *edit_find_edge(const struct edit *e, uint64_t index);

/* Before the edit: what it will leave. */
void edit_foresee(const struct edit *e, struct outcome *outcome);

/* After it: sums the segments that have changed, unless they are all zeros. Returns how many. */
size_t edit_sum_pieces(struct edit *e, struct piece pieces[static MAX_SEGMENTS]);
