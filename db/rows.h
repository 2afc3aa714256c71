/* What the catalog holds, table by table. docs/format.md describes the format. */
#pragma once

#include <limits.h>

#include "common/ranges.h"
#include "common/stamp.h"
#include "crc/checksum.h"
#include "db/catalog.h"

#define ROOT_RECORD 1
#define CHUNK_SEGMENTS 128
#define VOLUME_ID_LENGTH 32

/* ---- The volume ---- */

struct settings {
    char id[VOLUME_ID_LENGTH + 1];
    uint32_t segment_size;
    _Atomic sum_set sums; /* these three can be set while the volume is open */
    _Atomic checksum_set digests;
    _Atomic bool adopt;
    uint32_t generation;     /* counts the times that the volume was found to be a copy */
    struct hint marker;      /* by which a copy is noticed */
    int64_t durable_below;   /* records from this id up may describe data that is not on disk */
    char source[PATH_MAX];   /* where the volume was last opened */
    char location[PATH_MAX]; /* and where this catalog was then */
};

/* -ENOENT in a catalog that has only just been made. */
int catalog_get_settings(struct catalog *catalog, struct settings *settings);
int catalog_put_settings(struct catalog *catalog, const struct settings *settings);

/* Catalogs store these numbers. */
enum heal_mode {
    HEAL_AUTO,
    HEAL_ALWAYS,
    HEAL_NO,
};

/* All zeros is the default. Paths are absolute, or empty. */
struct healing_settings {
    unsigned parity; /* percent */
    enum heal_mode heal;
    char parity_dir[PATH_MAX];
    char parity_disk[PATH_MAX]; /* the mountpoint under which that was when it was set */
    char mirror[PATH_MAX];
};

int catalog_get_healing(struct catalog *catalog, struct healing_settings *settings);
int catalog_put_healing(struct catalog *catalog, const struct healing_settings *settings);

/* For a copy of the volume, which has no claim on the original's directories. */
static inline void healing_forget_places(struct healing_settings *settings)
{
    settings->parity_dir[0] = settings->parity_disk[0] = settings->mirror[0] = '\0';
}

/* What comparison mode has seen. */
struct comparison {
    uint64_t disagreements; /* segments that passed one sum and failed another */
    uint64_t bytes[SUM_COUNT], ns[SUM_COUNT];
};

/* -ENOENT until some figures have been stored. */
int catalog_get_comparison(struct catalog *catalog, struct comparison *comparison);
int catalog_put_comparison(struct catalog *catalog, const struct comparison *comparison);

/* ---- Records: one per directory, and one per regular file however many names it has ---- */

enum record_flag {
    RECORD_TOUCHED = 1,        /* its mtime changed outside the mount since it last verified */
    RECORD_ROTTEN = 2,         /* its open finding is, or has been, `corrupt` */
    RECORD_MOVED = 4,          /* for the next scrub to report */
    RECORD_RECOVERED = 8,      /* likewise */
    RECORD_COPIED = 16,        /* made from a durable record, so durable whatever its id */
    RECORD_LINKED = 32,        /* has had more than one name */
    RECORD_MENDING = 64,       /* a repair has written to it, and may not have put its mtime back */
    RECORD_EXPECTED = 128,     /* it is held to `total` and `digests`, which the file lacks */
    RECORD_MOUNT = 256,        /* a directory on which something has been mounted */
    RECORD_PRISTINE = 512,     /* nothing outside has moved its ctime since all its sums matched */
    RECORD_MENDABLE = 1024,    /* parity or the mirror has had all that is known to be bad */
    RECORD_UNTOLD = 2048,      /* nobody has heard of its finding, since it may be healed first */
    RECORD_BARE = 4096,        /* a directory that a repair has made, and no copy has completed */
    RECORD_AWAITED = 8192,     /* its sums were given up, and the history is to get the new ones */
    RECORD_UNCOMPARED = 16384, /* an import has begun on it, and has yet to judge its sums */
    RECORD_UNWRITTEN = 32768,  /* nothing has been written to it through the volume */

    RECORD_OVERWRITTEN = 65536, /* a program has written to bytes that were bad, as a rule allows */
    RECORD_INHERITED = 131072,  /* its sums may be those of a more private file that had the name */
};

struct record {
    int64_t id;
    unsigned flags;
    struct hint hint;
    uint32_t generation; /* the volume's, when the hint was taken */
    struct stamp stamp;
    int32_t far_mtime; /* as far_part() gives it */
    uint32_t mode, uid, gid;
    struct known_sums total;  /* the whole file */
    struct checksums digests; /* likewise */
    struct known_sums tail;   /* its last segment, if that is partial */
    struct ranges blank;      /* chunks that may have unknown segments; owned */
    uint64_t chunk_count;     /* rows in the chunk table */
    int64_t verified;         /* seconds; when it last checked clean from end to end, or 0 */
    int64_t attempted;        /* microseconds; the start of the last scrub to reach it, or 0 */
    uint64_t resume;          /* how far scrubs have got with a pass over it */
    int64_t begun;            /* microseconds; when that pass began, or 0 if none is unfinished */
    int64_t recorded;         /* seconds; when the file first had a record, or 0 if unknown */
    int64_t origin;           /* the first record in the line of which this is a copy, or 0 */
};

/* Its `total` and its `digests`. */
static inline struct checksums record_checksums(const struct record *record)
{
    struct checksums sums = record->digests;

    checksums_put_sums(&sums, &record->total);
    return sums;
}

/* An id that no record has, and that is at least `floor`. */
int catalog_unused_id(struct catalog *catalog, int64_t floor, int64_t *id);

/* An entry refers to it, so a record that is absent is -ECATALOG. */
int catalog_get_record(struct catalog *catalog, int64_t id, struct record *record);
int catalog_put_record(struct catalog *catalog, const struct record *record);

/* Quicker, for a stored record that has kept its inode number. */
int catalog_update_record(struct catalog *catalog, const struct record *record);

/* With its chunks. Its parity becomes due. */
int catalog_delete_record(struct catalog *catalog, int64_t id);

/* The lowest id above `after`: of any record, or of one with this inode number. */
int catalog_next_record(struct catalog *catalog, int64_t after, int64_t *id);
int catalog_next_with_inode(struct catalog *catalog, uint64_t inode, int64_t after, int64_t *id);

/* Likewise, up to `last`, of a regular file whose hint is not of this generation. */
int catalog_next_outdated(struct catalog *catalog, uint32_t generation, int64_t after, int64_t last,
                          int64_t *id);

/* An orphan has lost its last name, and is to be deleted unless it gains another. */
int catalog_add_orphan(struct catalog *catalog, int64_t id);
int catalog_next_orphan(struct catalog *catalog, int64_t after, int64_t *id);

/* Deletes it, and closes its finding; or if it has a name after all, takes it off the list. */
int catalog_settle_orphan(struct catalog *catalog, int64_t id, bool *deleted);

/* The same for a stored one that has no finding, without waiting to hear which it was. */
int catalog_discard_orphan(struct catalog *catalog, const struct record *record);

/* ---- Numbers: what NFS clients know records by. fs/volume/binding/number.h explains. ---- */

/* The ids from `first` up have this salt. Those below every era have 0. */
int catalog_begin_era(struct catalog *catalog, int64_t first, uint64_t salt);

struct era {
    int64_t first, last;
    uint64_t salt;
};

/* That of `id`. An error leaves `era` as it was. */
int catalog_get_era(struct catalog *catalog, int64_t id, struct era *era);

/* For the few records whose number is not made of their id. A put takes it from any other. */
int catalog_get_number(struct catalog *catalog, int64_t id, uint64_t *number);
int catalog_find_number(struct catalog *catalog, uint64_t number, int64_t *id);
int catalog_put_number(struct catalog *catalog, int64_t id, uint64_t number);

/* Only if the record has been deleted. */
int catalog_delete_number(struct catalog *catalog, int64_t id);

/* Gives every record a number that none has had. */
int catalog_renumber(struct catalog *catalog);

/* ---- Chunks: the sums of up to CHUNK_SEGMENTS whole segments ---- */

struct chunk {
    uint64_t number;
    unsigned length; /* the segments from here on are all zeros */
    struct known_sums segments[CHUNK_SEGMENTS];
};

/* By record and number. -ENOENT for one with no row, which is a hole or unknown. */
int catalog_get_chunk(struct catalog *catalog, int64_t id, uint64_t number, struct chunk *chunk);
int catalog_put_chunk(struct catalog *catalog, int64_t id, const struct chunk *chunk);

/* The number of the first stored chunk at or after `from`. */
int catalog_next_chunk(struct catalog *catalog, int64_t id, uint64_t from, uint64_t *number);

/* Deletes chunks [from, to), and says how many there were. */
int catalog_delete_chunks(struct catalog *catalog, int64_t id, uint64_t from, uint64_t to,
                          uint64_t *count);

/* ---- Entries: the tree of names. A file and a directory may have the same name. ---- */

struct entry {
    int64_t parent;
    char name[NAME_MAX * 4 + 2]; /* some stores count NAME_MAX in UTF-16 units */
    bool is_dir;
    bool damaged; /* in a listing: the row failed its check, and `id` is 0 */
    int64_t id;
};

/* `id` is the record that the name leads to, and 0 after an error. A put is for a free name. */
int catalog_get_entry(struct catalog *catalog, int64_t parent, const char *name, bool is_dir,
                      int64_t *id);
int catalog_put_entry(struct catalog *catalog, int64_t parent, const char *name, bool is_dir,
                      int64_t id);
int catalog_delete_entry(struct catalog *catalog, const struct entry *entry);

/* Steps `entry`, at first all zeros, to the next entry of a directory, or name of a record. */
int catalog_next_child(struct catalog *catalog, int64_t parent, struct entry *entry);
int catalog_next_name(struct catalog *catalog, int64_t id, struct entry *entry);

/* How many entries lead to the record. */
int catalog_count_names(struct catalog *catalog, int64_t id, int64_t *count);

/* -ENOENT unless some other entry leads to its record. */
int catalog_find_other_name(struct catalog *catalog, const struct entry *entry);

/* How many names of files lead to records below this id. */
int catalog_count_files(struct catalog *catalog, int64_t below, int64_t *count);

/* The sum of hash_key(is_dir, name) over a directory, to compare with a listing of the disk. */
int catalog_digest_children(struct catalog *catalog, int64_t parent, uint64_t *digest);

/* Paths are relative to the volume, and "" is its root. The caller frees them. */
int catalog_entry_path(struct catalog *catalog, const struct entry *entry, char **path);
int catalog_record_path(struct catalog *catalog, int64_t id, char **path);
int catalog_find_path(struct catalog *catalog, const char *path, bool is_dir, struct entry *entry);

/*
 * Visits the entries at and below `path` in path order, a directory after its content, with no
 * lock held. Stops when `visit` returns anything but 0. -ENOENT if the path has no entry.
 */
typedef int entry_visitor(void *context, const struct entry *entry, const char *path);
int catalog_walk(struct catalog *catalog, const char *path, entry_visitor *visit, void *context);
int catalog_walk_below(struct catalog *catalog, int64_t dir, const char *path, entry_visitor *visit,
                       void *context);

/* ---- The former entries of files that have vanished, under outside=adopt ---- */

struct vanished {
    struct entry entry;
    int64_t since; /* seconds */
};

bool catalog_may_have_vanished(struct catalog *catalog);

/* By the parent and the name. A put replaces. */
int catalog_get_vanished(struct catalog *catalog, const struct entry *name,
                         struct vanished *vanished);
int catalog_put_vanished(struct catalog *catalog, const struct vanished *vanished);
int catalog_delete_vanished(struct catalog *catalog, const struct entry *name);

/* Steps `vanished`, at first all zeros, to the next. */
int catalog_next_vanished(struct catalog *catalog, struct vanished *vanished);

/* ---- Findings ---- */

/* Catalogs store these numbers. */
enum state {
    STATE_OK,
    STATE_NEW,
    STATE_MOVED,
    STATE_RECOVERED,
    STATE_CORRUPT,
    STATE_MODIFIED,
    STATE_MISSING,
    STATE_UNREADABLE,
    STATE_UNVERIFIABLE,
    STATE_HEALED,
    STATE_IGNORED,
    STATE_COUNT,
};

struct finding {
    enum state state;     /* STATE_OK for no finding */
    struct ranges ranges; /* bytes; owned */
    int64_t first_seen, last_verified;
    bool mendable;   /* as RECORD_MENDABLE; the record has it, and not this row */
    char source[40]; /* of STATE_HEALED: where the bytes came from, such as "parity" */
};

/* Where a record has none, this succeeds with STATE_OK. */
int catalog_get_finding(struct catalog *catalog, int64_t id, struct finding *finding);
int catalog_put_finding(struct catalog *catalog, int64_t id, const struct finding *finding);

/* Of the bad segment at `start`; see fs/volume/content/scars.c. They go when the finding does. */
int catalog_put_scar(struct catalog *catalog, int64_t id, uint64_t start, const void *crcs,
                     size_t size);
int catalog_get_scar(struct catalog *catalog, int64_t id, uint64_t start, void *crcs, size_t size);

/* The lowest id above `after` of a record with a finding. */
int catalog_next_finding(struct catalog *catalog, int64_t after, int64_t *id);

/* Of those that are open, and whose record has a name. */
int catalog_count_findings(struct catalog *catalog, int64_t *count);

/* ---- Intents: what a crash may have left different on the disk ---- */

/*
 * Catalogs store these numbers. The last three keep the volume's generation in `range.end`.
 * fs/volume/journal/journal.h says when each is written.
 */
enum intent_kind {
    INTENT_BYTES,     /* `range` of the file `record`, and its timestamps; `path` is any outcome */
    INTENT_NAME,      /* `name` in the directory `record`, whose path was `path` */
    INTENT_DIRECTORY, /* every name in that directory */
    INTENT_SUBTREE,   /* and below it */
    INTENT_MOVE,      /* a directory, inode `range.start`, from the path `name` to `path` */
};

enum intent_flag {
    INTENT_RESERVED = 1,  /* catalogs may have it set, and it is ignored */
    INTENT_CONTENT = 2,   /* DIRECTORY, SUBTREE: the content of small files too */
    INTENT_EXCHANGE = 4,  /* MOVE: the two paths swap */
    INTENT_WIDE_BORN = 8, /* BYTES, NAME: a wide intent stood in for it */
};

struct intent_row {
    int64_t serial;
    enum intent_kind kind;
    unsigned flags;
    int64_t record;
    struct range range;
    char *name, *path; /* owned, or NULL */
};

/* Whether it covers a directory or a subtree, rather than one name or one file. */
static inline bool intent_is_wide(const struct intent_row *row)
{
    return row->kind == INTENT_DIRECTORY || row->kind == INTENT_SUBTREE;
}

/* A put replaces the intent with the same serial. None is durable before catalog_wait(). */
int catalog_put_intent(struct catalog *catalog, const struct intent_row *intent);
int catalog_delete_intent(struct catalog *catalog, int64_t serial);
int catalog_clear_intents(struct catalog *catalog);

/* Steps `intent`, at first all zeros, to the next. At the end it owns nothing. */
int catalog_next_intent(struct catalog *catalog, struct intent_row *intent);

/* ---- Scrubs: the latest of each path ---- */

struct scrub_row {
    int64_t started; /* microseconds */
    int64_t ended;   /* seconds, or 0 if it was killed or still runs */
    bool complete;
    uint64_t files, bytes;
};

/* By a path relative to the volume. -ENOENT if no scrub has started from there. */
int catalog_get_scrub(struct catalog *catalog, const char *path, struct scrub_row *scrub);
int catalog_put_scrub(struct catalog *catalog, const char *path, const struct scrub_row *scrub);
