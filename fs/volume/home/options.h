/* How a volume is to be opened, and those settings as users write them. */
#pragma once

#include "common/cancel.h"
#include "crc/pipeline.h"
#include "db/rows.h"

#define SEGMENT_SIZE_MIN (4 * KIB)
#define SEGMENT_SIZE_MAX (1 * MIB)
#define SEGMENT_SIZE_DEFAULT (64 * KIB)
#define DEFAULT_PARITY_DIR "parity" /* in the home */
#define SUMS_DEFAULT (SUM_BIT(SUM_CRC32) | SUM_BIT(SUM_CRC32C))

/* A setting that the catalog keeps until it is given again. */
enum choice {
    CHOICE_AS_BEFORE,
    CHOICE_OFF,
    CHOICE_ON,
};

enum {
    GIVEN_PARITY = 1,
    GIVEN_PARITY_DIR = 2,
    GIVEN_MIRROR = 4,
    GIVEN_HEAL = 8,
    GIVEN_HEALING = GIVEN_PARITY | GIVEN_PARITY_DIR | GIVEN_MIRROR | GIVEN_HEAL,
    GIVEN_DIGESTS = 16,
    GIVEN_BACKUPS = 32,
    GIVEN_BACKUP_DIR = 64,
};

/* Of the settings that the catalog keeps. All zeros changes none. */
struct setting_changes {
    sum_set sums;
    enum choice compare, adopt;

    unsigned given; /* which of the rest */
    checksum_set digests;
    unsigned parity, backups;
    enum heal_mode heal;
    char parity_dir[PATH_MAX], mirror[PATH_MAX], backup_dir[PATH_MAX];
};

enum catalog_access {
    ACCESS_WRITE,
    ACCESS_WRITE_IF_POSSIBLE, /* on a read-only medium, as ACCESS_SCRATCH */
    ACCESS_SCRATCH,           /* work on a private copy of the catalog */
};

/* As a file_listener, with the path and its volume_where(). It must not call into the volume. */
typedef void finding_listener(void *context, const char *path, const char *where,
                              const struct finding *finding);

struct volume_options {
    const char *db; /* NULL for where the marker says */
    bool keep_db;   /* make the marker say `db` from now on */
    bool create;
    enum catalog_access access;
    bool as_it_is; /* with ACCESS_SCRATCH, for home_open() alone: ask nothing of the catalog */
    const char *address; /* left in the lock, for those who find it taken */

    uint32_t segment_size; /* 0 for as before */
    struct setting_changes changes;

    const char *mountpoint; /* resolved; NULL in a tool */
    bool read_only;         /* no file may change */
    bool serve_damage;
    struct pipeline_config pipeline;
    finding_listener *on_finding;
    void *context;
    struct cancel stopping; /* due once the process has been told to end */
};

/* On failure these say what is expected. */
int parse_segment_size(const char *text, uint32_t *size, struct error *error);

/* A relative path is taken from the working directory. */
int parse_setting(const char *name, const char *value, struct setting_changes *changes,
                  struct error *error);

bool changes_any_setting(const struct setting_changes *changes);
const char *heal_mode_name(enum heal_mode mode);
