/*
 * A volume: a backing directory with its catalog, owned by this process.
 *
 * This layer keeps the promises. The mount and the jobs reach files only through it: tree/node.h
 * looks things up, tree/names.h changes the tree, and io/handle.h reads and writes. Every function
 * may be called from any thread, and returns a negative errno on failure.
 */
#pragma once

#include "crc/pipeline.h"
#include "db/rows.h"

#define SEGMENT_SIZE_MIN (4 * KIB)
#define SEGMENT_SIZE_MAX (1 * MIB)
#define SEGMENT_SIZE_DEFAULT (64 * KIB)
#define SUMS_DEFAULT (SUM_BIT(SUM_CRC32) | SUM_BIT(SUM_CRC32C))

struct node;
struct volume;

/* A setting that the catalog keeps until it is given again. */
enum choice {
    CHOICE_AS_BEFORE,
    CHOICE_OFF,
    CHOICE_ON,
};

enum catalog_access {
    ACCESS_WRITE,
    ACCESS_WRITE_IF_POSSIBLE, /* on a read-only medium, as ACCESS_SCRATCH */
    ACCESS_SCRATCH,           /* work on a private copy of the catalog */
};

/* Told of each finding as it opens. It must not call into the volume. */
typedef void finding_listener(void *context, const char *path, const struct finding *finding);

struct volume_options {
    const char *db; /* NULL for where the marker says */
    bool keep_db;   /* make the marker say `db` from now on */
    bool create;
    enum catalog_access access;
    const char *address; /* left in the lock, for those who find it taken */

    uint32_t segment_size; /* these two are 0 for as before */
    sum_set sums;
    enum choice compare, adopt;

    bool read_only; /* no file may change */
    bool serve_damage;
    struct pipeline_config pipeline;
    finding_listener *on_finding;
    void *context;
};

/* Recovers from a crash if there was one. -EOWNED if another process owns the volume. */
int volume_open(const char *source, const struct volume_options *options, struct volume **out,
                struct error *error);

/* Closes any handles still open, and makes everything durable, or logs and returns why not. */
int volume_close(struct volume *volume);

/* The address that the owner left in the lock. The caller frees it. */
char *volume_owner(const char *source);

/* Whether `dir`, at `dir_fd`, is the root of a volume. */
bool volume_is_at(int dir_fd, const char *dir);

/* Whether that volume has had an owner where it is now, unlike a copy that was only put there. */
bool volume_was_opened_at(int dir_fd);

/* Makes all that has happened so far durable. It also happens by itself, every few seconds. */
int volume_checkpoint(struct volume *volume);

/* 0, or the error that made the volume read-only. */
int volume_failure(struct volume *volume);

/* Whether a name belongs to the catalog, and so is neither shown nor creatable. */
bool volume_hides(const struct node *dir, const char *name);

struct volume_info {
    const char *source, *catalog_path;
    uint32_t segment_size;
    sum_set sums;
    bool adopt;
    bool read_only, scratch; /* no file may change; the catalog is a private copy */
    struct pipeline_config engine;
};

/* Its strings are the volume's, and last until it is closed. */
struct volume_info volume_info(struct volume *volume);

/* The times are those of every pipeline that was opened with volume_info().engine. */
struct comparison volume_comparison(struct volume *volume);

/* How many readers keep the disk busy without making it seek. */
unsigned volume_readers(struct volume *volume);

/* These stay the volume's: the root comes with no reference. */
struct node *volume_root(struct volume *volume);
struct catalog *volume_catalog(struct volume *volume);
struct pipeline *volume_pipeline(struct volume *volume);

/* The state of a record that has no finding. */
enum state record_state(const struct record *record);

/* To and from the word that users see. The second is false for any other word. */
const char *state_name(enum state state);
bool state_find(const char *name, enum state *state);

/* Whether it is corrupt, modified, missing or unreadable. */
bool state_is_finding(enum state state);

/* Parse the values of options. On failure they say what is expected. */
int parse_segment_size(const char *text, uint32_t *size, struct error *error);
int parse_sums(const char *text, sum_set *sums, struct error *error);
