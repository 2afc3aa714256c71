#include "fs/volume/map.h"

#include "fs/volume/internal.h"

static int draw_cell(struct file *file, uint64_t from, uint64_t to, char *cell)
{
    struct ledger *ledger = &file->ledger;
    uint32_t segment_size = ledger->shared->segment_size;
    uint64_t unknown, data;
    int err = ledger_next_lacking(ledger, from, to, SUM_BIT(SUM_CRC32), &unknown);

    if (err || (err = ledger_next_data(ledger, from, to, &data)))
        return err;
    if (ranges_overlap(&file->finding.ranges, from * segment_size,
                       MIN(to * segment_size, ledger->record.stamp.size)))
        *cell = CELL_BAD;
    else
        *cell = (char)(unknown < to ? CELL_UNKNOWN : data < to ? CELL_DATA : CELL_ZEROS);
    return 0;
}

int entry_map(struct volume *volume, const struct entry *entry, struct map *map)
{
    struct file *file;
    int err = file_get(volume, entry->id, &file);

    if (err)
        return err;
    file_lock(file);
    *map = (struct map){file->ledger.record.total, ledger_segments(&file->ledger), 1};
    while (map->segments > map->segments_per_cell * MAP_CELLS)
        map->segments_per_cell *= 2;
    err = ledger_audit(&file->ledger);
    for (uint64_t from = 0, step = map->segments_per_cell; from < map->segments && !err;
         from += step)
        err = draw_cell(file, from, MIN(from + step, map->segments), &map->cells[from / step]);
    file_unlock(file);
    file_put(file);
    return err;
}
