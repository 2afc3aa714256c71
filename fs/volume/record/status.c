#include "fs/volume/record/status.h"

#include "fs/volume/internal.h"
#include "fs/volume/record/entries.h"

int entry_audit(struct volume *volume, const struct entry *entry)
{
    struct file *file;

    busy_mutex_lock(&volume->names);
    int err = entry_recheck(volume, entry);
    if (!err)
        err = file_get(volume, entry->id, &file);
    pthread_mutex_unlock(&volume->names);
    if (err)
        return err;
    file_lock(file);
    err = ledger_audit(&file->ledger);
    file_unlock(file);
    file_put(file);
    return err;
}

int entry_status(struct volume *volume, const struct entry *entry, struct file_status *status)
{
    struct file *file = NULL;

    busy_mutex_lock(&volume->names);
    int err = entry->damaged ? -ECATALOG : file_get(volume, entry->id, &file);
    if (!err)
        *status = file_status(file);
    else if (!entry->damaged && entry_recheck(volume, entry) == -ENOENT)
        err = -ENOENT;
    file_put(file);
    pthread_mutex_unlock(&volume->names);
    return err;
}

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
