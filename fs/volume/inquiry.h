/*
 * What a volume has recorded, for the jobs. Unless it says so, nothing here looks at the disk.
 * Paths are relative to the volume, and -ENOENT means that there is no such thing, or no more.
 */
#pragma once

#include "fs/volume/sources/parity.h"
#include "fs/volume/volume.h"

/* ---- Names ---- */

int volume_find(struct volume *volume, const char *path, bool is_dir, struct entry *entry);

/* As catalog_walk() and catalog_walk_below(); and for a directory's own entries only. */
int volume_walk(struct volume *volume, const char *path, entry_visitor *visit, void *context);
int volume_walk_below(struct volume *volume, int64_t dir, const char *path, entry_visitor *visit,
                      void *context);
int volume_walk_children(struct volume *volume, int64_t dir, entry_visitor *visit, void *context);

/* Whether a directory has such an entry, or may have. */
bool volume_has_child(struct volume *volume, int64_t dir, const char *name, bool is_dir);

/* As catalog_digest_children(). */
int volume_digest_children(struct volume *volume, int64_t dir, uint64_t *digest);

/* The id of the next record; and how many names of files have records from before such an id. */
int64_t volume_next_id(struct volume *volume);
int volume_count_files(struct volume *volume, int64_t below, int64_t *count);

/* Steps `name`, at first all zeros, to a record's next name. It frees `*path`, and replaces it. */
int volume_next_name(struct volume *volume, int64_t id, struct entry *name, char **path);

/*
 * Looks at the disk, and so brings a record to `path` if its file or directory was moved there.
 * Says whether it is a file with a finding, or with any sums but those of an unfinished
 * import, or of reads that have covered only a part. Makes no record of a file.
 */
int volume_notice(struct volume *volume, const char *path, bool *has_sums);

/* The rest look at the disk too, and the caller frees any text that they return. */

/* `path`, spelt as the disk has it as far as that goes. */
char *volume_spell(struct volume *volume, const char *path);

/* The topmost directory above `path` that has gone, or NULL. */
char *volume_gone_above(struct volume *volume, const char *path);

/* Of a finding: that for a missing file, and otherwise the disk of a pool that has it; or NULL. */
char *volume_where(struct volume *volume, const char *path, enum state state);

/* Whether any handle is open on the file. */
bool volume_is_open(struct volume *volume, const char *path);

/* Whether a file has no record, and is only there until somebody has closed or renamed it. */
bool volume_is_fleeting(struct volume *volume, const char *path);

/* ---- Rules ---- */

/* As bind_action(), for the entry at `path`. Quick, unless some rule matches that. */
enum action entry_action(struct volume *volume, const struct entry *entry, const char *path);

/* Whether a change or a removal outside the mount is to be adopted: at `path`, and anywhere. */
bool volume_adopts(struct volume *volume, const char *path);
bool volume_adopts_any(struct volume *volume);

/* ---- Files ---- */

/* -ENOENT if the entry has gone meanwhile. */
int entry_status(struct volume *volume, const struct entry *entry, struct file_status *status);

/* -ECATALOG if any of the file's sums are damaged in the catalog. */
int entry_audit(struct volume *volume, const struct entry *entry);

/* As entry_status(), with parity_coverage(). Parity that cannot be looked up counts as none. */
int entry_survey(struct volume *volume, const struct entry *entry, struct file_status *status,
                 struct coverage_memo *memo, struct coverage *coverage);

/* True of one of a record's names, for what is to be counted once. */
bool entry_is_first_name(struct volume *volume, const struct entry *entry);

/* As displaced_path() and displaced_expire(). */
char *entry_displaced(struct volume *volume, const struct entry *entry);
void volume_expire_displaced(struct volume *volume);

#define MAP_CELLS 1024

/* A cell that stands for several segments shows the first of these that any of them is. */
enum map_cell {
    CELL_BAD = 'X',
    CELL_UNKNOWN = '?',
    CELL_DATA = '.',
    CELL_ZEROS = '_',
};

struct map {
    uint64_t segments, segments_per_cell;
    char cells[MAP_CELLS + 1];
};

/* A picture of the file's segments. */
int entry_map(struct volume *volume, const struct entry *entry, struct map *map);

/* ---- Findings and scrubs, as in db/rows.h ---- */

int volume_next_finding(struct volume *volume, int64_t after, int64_t *id);
int volume_count_findings(struct volume *volume, int64_t *count);
int volume_walk_history(struct volume *volume, history_visitor *visit, void *context);

/* The latest of `path` or of a directory above it. */
int volume_last_scrub(struct volume *volume, const char *path, struct scrub_row *scrub);

/* Does nothing unless `path` is a recorded directory. */
void volume_note_scrub(struct volume *volume, const char *path, const struct scrub_row *scrub);

/* Every scrub, as in db/history.h. */
void volume_log_scrub(struct volume *volume, const struct logged_scrub *scrub);
int volume_next_logged_scrub(struct volume *volume, struct logged_scrub *scrub);

/* Whether the record of a closed finding is still there, and not just a later one with its id. */
bool volume_still_has(struct volume *volume, const struct closed_finding *closed);

/* 0, or why the catalog can take no more of what a scrub learns. */
int volume_room(struct volume *volume);
