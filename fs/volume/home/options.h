/* How a volume is to be opened, and those settings as users write them. */
#pragma once

#include "common/cancel.h"
#include "crc/pipeline.h"
#include "db/rows.h"

#define SEGMENT_SIZE_MIN (4 * KIB)
#define SEGMENT_SIZE_MAX (1 * MIB)
#define SEGMENT_SIZE_DEFAULT (64 * KIB)
#define SUMS_DEFAULT (SUM_BIT(SUM_CRC32) | SUM_BIT(SUM_CRC32C))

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

/* Told of each finding as it opens, with its volume_where(). It must not call into the volume. */
typedef void finding_listener(void *context, const char *path, const char *where,
                              const struct finding *finding);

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
    struct cancel stopping; /* due once the process has been told to end */
};

/* On failure these say what is expected. */
int parse_segment_size(const char *text, uint32_t *size, struct error *error);
int parse_sums(const char *text, sum_set *sums, struct error *error);
