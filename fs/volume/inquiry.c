#include "fs/volume/inquiry.h"

#include <string.h>

#include "common/path.h"
#include "fs/volume/binding/entries.h"
#include "fs/volume/content/displaced.h"
#include "fs/volume/record/segments.h"
#include "fs/volume/store/pool.h"
#include "fs/volume/upkeep/upkeep.h"

int volume_find(struct volume *volume, const char *path, bool is_dir, struct entry *entry)
{
    return catalog_find_path(volume_catalog(volume), path, is_dir, entry);
}

int volume_walk(struct volume *volume, const char *path, entry_visitor *visit, void *context)
{
    return catalog_walk(volume_catalog(volume), path, visit, context);
}

int volume_walk_below(struct volume *volume, int64_t dir, const char *path, entry_visitor *visit,
                      void *context)
{
    return catalog_walk_below(volume_catalog(volume), dir, path, visit, context);
}

int volume_walk_children(struct volume *volume, int64_t dir, entry_visitor *visit, void *context)
{
    AUTO_FREE char *dir_path = NULL;
    struct entry entry = {0};
    int err = catalog_record_path(volume_catalog(volume), dir, &dir_path);

    while (!err) {
        err = catalog_next_child(volume_catalog(volume), dir, &entry);
        AUTO_FREE char *path = err ? NULL : path_join(dir_path, entry.name);
        if (!err)
            err = visit(context, &entry, path);
    }
    return err;
}

bool volume_has_child(struct volume *volume, int64_t dir, const char *name, bool is_dir)
{
    return catalog_get_entry(volume_catalog(volume), dir, name, is_dir, &(int64_t){0}) != -ENOENT;
}

int volume_digest_children(struct volume *volume, int64_t dir, uint64_t *digest)
{
    return catalog_digest_children(volume_catalog(volume), dir, digest);
}

int64_t volume_next_id(struct volume *volume)
{
    return journal_next_id(volume_upkeep(volume)->journal);
}

int volume_count_files(struct volume *volume, int64_t below, int64_t *count)
{
    return catalog_count_files(volume_catalog(volume), below, count);
}

int volume_next_name(struct volume *volume, int64_t id, struct entry *name, char **path)
{
    int err = catalog_next_name(volume_catalog(volume), id, name);

    free(*path);
    *path = NULL;
    return err ? err : catalog_entry_path(volume_catalog(volume), name, path);
}

int volume_notice(struct volume *volume, const char *path, bool *has_sums)
{
    struct binder *binder = volume_binder(volume);
    AUTO_NODE struct node *node = NULL;
    struct inode inode;
    struct file *file;
    int64_t id;
    int err = volume_resolve(volume, path, &node, &inode);

    *has_sums = false;
    if (!err && node_type(node) == S_IFDIR) {
        binder_lock(binder);
        bind_directory(binder, node, &id);
        binder_unlock(binder);
    }
    if (err || node_type(node) != S_IFREG)
        return err ? err : -ENOENT;

    err = bind_use(binder, node, &inode, (struct use){&(struct place){0}, true}, &file);
    if (err)
        return err == -ENOENT ? 0 : err;

    struct file_view view = file_view(file);
    bool was_glimpsed = view.condition.flags & RECORD_UNWRITTEN && !view.record.total.known;
    *has_sums = view.condition.finding || (!view.knows_nothing && !was_glimpsed &&
                                           !(view.condition.flags & RECORD_UNCOMPARED));
    bind_release(binder, node, file);
    return 0;
}

char *volume_spell(struct volume *volume, const char *path)
{
    AUTO_FREE char *copy = xstrdup(path);
    AUTO_NODE struct node *dir = node_get(volume_root(volume));
    char *result = xstrdup("");
    struct inode inode;

    for (char *rest = copy; rest;) {
        AUTO_NODE struct node *above = dir;
        AUTO_FREE char *so_far = result;
        AUTO_FREE char *spelled = NULL;
        const char *name = strsep(&rest, "/");
        dir = NULL;
        if (above && !node_lookup(above, name, &dir, &inode) && node_folds(above))
            node_spell(above, name, &spelled);
        result = path_join(so_far, spelled ? spelled : name);
    }
    return result;
}

char *volume_gone_above(struct volume *volume, const char *path)
{
    struct inode inode;
    const char *rest;
    int err = store_stat_above(home_store(volume_upkeep(volume)->home), path, &inode, &rest);
    const char *end = err ? NULL : strchr(rest, '/');

    return end ? xasprintf("%.*s", (int)(end - path), path) : NULL;
}

char *volume_where(struct volume *volume, const char *path, enum state state)
{
    return state == STATE_MISSING ? volume_gone_above(volume, path)
                                  : store_disk_of(home_store(volume_upkeep(volume)->home), path);
}

bool volume_is_open(struct volume *volume, const char *path)
{
    AUTO_NODE struct node *node = NULL;
    struct inode inode;

    return !volume_resolve(volume, path, &node, &inode) && node_any_fd(node);
}

bool volume_is_fleeting(struct volume *volume, const char *path)
{
    struct entry entry;

    return (is_name_of_deleted(basename(path)) ||
            pool_is_unfinished_copy(home_store(volume_upkeep(volume)->home), path)) &&
           volume_find(volume, path, false, &entry) == -ENOENT;
}

/* A record that has just been deleted must not pass for a damaged one. */
static int get_file(struct volume *volume, const struct entry *entry, struct file **file)
{
    int err = entry->damaged ? -ECATALOG : file_get(volume_files(volume), entry->id, file);

    return err && !entry->damaged && entry_recheck(volume_binder(volume), entry) == -ENOENT
               ? -ENOENT
               : err;
}

enum action entry_action(struct volume *volume, const struct entry *entry, const char *path)
{
    struct file *file = NULL;

    if (rulebook_action(volume_rules(volume), path) == ACTION_PROTECT ||
        get_file(volume, entry, &file))
        return ACTION_PROTECT;

    enum action action = bind_action(volume_binder(volume), file, path);
    file_put(file);
    return action;
}

bool volume_adopts(struct volume *volume, const char *path)
{
    return action_adopts(rulebook_action(volume_rules(volume), path), volume_info(volume).adopt);
}

bool volume_adopts_any(struct volume *volume)
{
    return volume_info(volume).adopt || rulebook_has(volume_rules(volume), ACTION_ADOPT);
}

int entry_status(struct volume *volume, const struct entry *entry, struct file_status *status)
{
    struct file *file = NULL;
    int err = get_file(volume, entry, &file);

    if (!err)
        *status = file_status(file);
    file_put(file);
    return err;
}

int entry_audit(struct volume *volume, const struct entry *entry)
{
    struct file *file = NULL;
    int err = get_file(volume, entry, &file);

    if (!err)
        err = file_audit(file);
    file_put(file);
    return err;
}

int entry_survey(struct volume *volume, const struct entry *entry, struct file_status *status,
                 struct coverage_memo *memo, struct coverage *coverage)
{
    struct file *file = NULL;
    int err = get_file(volume, entry, &file);

    if (!err) {
        *status = file_status(file);
        if (parity_coverage(volume_sources(volume), file, memo, coverage))
            *coverage = (struct coverage){0};
    }
    file_put(file);
    return err;
}

bool entry_is_first_name(struct volume *volume, const struct entry *entry)
{
    struct entry first = {0};

    return catalog_next_name(volume_catalog(volume), entry->id, &first) ||
           (first.parent == entry->parent && !strcmp(first.name, entry->name));
}

char *entry_displaced(struct volume *volume, const struct entry *entry)
{
    struct file *file = NULL;
    char *path = get_file(volume, entry, &file)
                     ? NULL
                     : displaced_path(volume_upkeep(volume)->content, file);

    file_put(file);
    return path;
}

void volume_expire_displaced(struct volume *volume)
{
    displaced_expire(volume_upkeep(volume)->content);
}

static int draw_cell(struct file *file, uint32_t segment_size, struct range run, char *cell)
{
    uint64_t unknown, data;
    int err = file_find_segment(file, run.start, run.end,
                                (struct sought){.lacking = SUM_BIT(SUM_CRC32)}, &unknown);

    if (!err)
        err = file_find_segment(file, run.start, run.end, (struct sought){.data = true}, &data);
    if (err)
        return err;
    if (file_next_bad(file, run.start * segment_size).start <
        MIN(run.end * segment_size, file_size(file)))
        *cell = CELL_BAD;
    else
        *cell = (char)(unknown < run.end ? CELL_UNKNOWN : data < run.end ? CELL_DATA : CELL_ZEROS);
    return 0;
}

int entry_map(struct volume *volume, const struct entry *entry, struct map *map)
{
    uint32_t segment_size = volume_info(volume).segment_size;
    struct file *file;
    int err = get_file(volume, entry, &file);

    if (err)
        return err;

    struct record record = file_view(file).record;
    *map = (struct map){DIV_ROUND_UP(record.stamp.size, segment_size), 1};
    while (map->segments > map->segments_per_cell * MAP_CELLS)
        map->segments_per_cell *= 2;
    err = file_audit(file);
    for (uint64_t from = 0, step = map->segments_per_cell; from < map->segments && !err;
         from += step)
        err = draw_cell(file, segment_size, (struct range){from, MIN(from + step, map->segments)},
                        &map->cells[from / step]);
    file_put(file);
    return err;
}

int volume_next_finding(struct volume *volume, int64_t after, int64_t *id)
{
    return catalog_next_finding(volume_catalog(volume), after, id);
}

int volume_count_findings(struct volume *volume, int64_t *count)
{
    return catalog_count_findings(volume_catalog(volume), count);
}

int volume_walk_history(struct volume *volume, history_visitor *visit, void *context)
{
    return catalog_walk_history(volume_catalog(volume), visit, context);
}

int volume_last_scrub(struct volume *volume, const char *path, struct scrub_row *scrub)
{
    AUTO_FREE char *above = xstrdup(path);
    struct scrub_row row;

    *scrub = (struct scrub_row){0};
    for (bool more = true; more; path_trim(above)) {
        more = *above;
        if (!catalog_get_scrub(volume_catalog(volume), above, &row) && row.started > scrub->started)
            *scrub = row;
    }
    return scrub->started ? 0 : -ENOENT;
}

void volume_note_scrub(struct volume *volume, const char *path, const struct scrub_row *scrub)
{
    struct entry entry;

    if (!volume_find(volume, path, true, &entry))
        catalog_put_scrub(volume_catalog(volume), path, scrub);
}

void volume_log_scrub(struct volume *volume, const struct logged_scrub *scrub)
{
    catalog_log_scrub(volume_catalog(volume), scrub);
}

int volume_next_logged_scrub(struct volume *volume, struct logged_scrub *scrub)
{
    return catalog_next_logged_scrub(volume_catalog(volume), scrub);
}

bool volume_still_has(struct volume *volume, const struct closed_finding *closed)
{
    struct entry name = {0};
    struct file *file = NULL;
    bool has = closed->record &&
               !catalog_next_name(volume_catalog(volume), closed->record, &name) && !name.is_dir &&
               !get_file(volume, &name, &file) && file_view(file).record.recorded <= closed->closed;

    file_put(file);
    return has;
}

int volume_room(struct volume *volume)
{
    return catalog_admit(volume_catalog(volume), DEMAND_CHANGE);
}
