/* What the catalog says of the file at an entry, with no look at the disk. */
#pragma once

#include "fs/volume/io/handle.h"

/* -ECATALOG if any of the file's sums are damaged in the catalog. */
int entry_audit(struct volume *volume, const struct entry *entry);

/* The status of a file. -ENOENT if the entry has gone meanwhile. */
int entry_status(struct volume *volume, const struct entry *entry, struct file_status *status);

#define MAP_CELLS 1024

/* A cell that stands for several segments shows the first of these that any of them is. */
enum map_cell {
    CELL_BAD = 'X',
    CELL_UNKNOWN = '?',
    CELL_DATA = '.',
    CELL_ZEROS = '_',
};

struct map {
    struct known_sums total;
    uint64_t segments, segments_per_cell;
    char cells[MAP_CELLS + 1];
};

/* A picture of the file's segments. */
int entry_map(struct volume *volume, const struct entry *entry, struct map *map);
