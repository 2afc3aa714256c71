/* A picture of a file's record, with no look at the disk. */
#pragma once

#include "fs/volume/handle.h"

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

int entry_map(struct volume *volume, const struct entry *entry, struct map *map);
