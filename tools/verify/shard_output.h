/*
 * What `--shard --json` prints: "file" lines, and a summary whose "shard" object seals them. The
 * seal says whose output this is, and shows that none of it was lost.
 */
#pragma once

#include "tools/session.h"

#define MAX_SHARDS 1000000

struct shard_output {
    uint64_t number, count;
    uint64_t plan;  /* the same in all the shards of one scrub */
    uint64_t lines; /* before the summary */
    char *volume;   /* the root of the last one; owned */

    /* Only of one that has been loaded. */
    const char *file;
    json_object *summary; /* without the seal; owned */
    int status;
    int64_t milliseconds;
};

/* Whether its number and count are in range. */
bool shard_output_is_valid(const struct shard_output *output);

/* Takes in the digest of the plan for the session's volume in hand. */
void shard_output_add_plan(struct shard_output *output, const struct session *session,
                           const char *digest);

/* Adds the "shard" object to the summary. */
void shard_output_seal(const struct shard_output *output, json_object *summary, int status,
                       int64_t elapsed_ns);

/* Fails unless `file` holds all that one shard printed, and the shard reached its end. */
int shard_output_load(const char *file, struct shard_output *output, struct error *error);
void shard_output_clear(struct shard_output *output);

/* Reads a loaded one again, and visits its "file" lines. */
typedef void line_visitor(void *context, json_object *line);
int shard_output_replay(const struct shard_output *output, line_visitor *visit, void *context,
                        struct error *error);
