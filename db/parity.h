/* Where each stripe's parity is, and which files wait for theirs. docs/healing.md explains. */
#pragma once

#include "db/rows.h"

/* A run of bytes in one of the files that hold parity. */
struct extent {
    int64_t pack;
    uint64_t start, length;
};

struct stripe {
    int64_t record;
    uint64_t number;

    /* What it was made from. */
    uint64_t size;
    struct known_sums sums;
    struct ranges blocks; /* that have data, by their numbers in the stripe; owned */

    unsigned percent;
    struct extent extent;
    uint32_t crc; /* CRC-32C, of the extent */
};

/* For AUTO_STRIPE, which frees what a local variable owns when it leaves its scope. */
void stripe_clear(struct stripe *stripe);
#define AUTO_STRIPE __attribute__((cleanup(stripe_clear)))

/* False spares a volume that has never had parity all the queries below. */
bool catalog_may_have_stripes(struct catalog *catalog);

/*
 * A record's stripe of that number; its first from `from` on; and any in a pack. These replace what
 * `stripe` owns. A row that is damaged gives its key and nothing else, so it can be deleted.
 */
int catalog_get_stripe(struct catalog *catalog, int64_t id, uint64_t number, struct stripe *stripe);
int catalog_next_stripe(struct catalog *catalog, int64_t id, uint64_t from, struct stripe *stripe);
int catalog_stripe_in_pack(struct catalog *catalog, int64_t pack, struct stripe *stripe);

/* A put replaces. */
int catalog_put_stripe(struct catalog *catalog, const struct stripe *stripe);
int catalog_delete_stripe(struct catalog *catalog, const struct stripe *stripe);
int catalog_clear_stripes(struct catalog *catalog);

/* Adds the stripes of `from` to `to`, as far as they can be read, and `to` has their records. */
int catalog_copy_stripes(struct catalog *from, struct catalog *to);

/* The lowest id above `after` that is due because its record has been deleted. */
int catalog_next_abandoned(struct catalog *catalog, int64_t after, int64_t *id);

struct pack_use {
    uint64_t stripes, bytes, end;
};

/* What stripes take up of a pack; and the highest pack that any is in. */
int catalog_pack_use(struct catalog *catalog, int64_t pack, struct pack_use *use);
int catalog_last_pack(struct catalog *catalog, int64_t *pack);

/* ---- Records that are *due*: their parity is to be made again, or given up ---- */

/* `since` is when it last changed, in nanoseconds, or 0 if there is no reason to wait. */
int catalog_put_due(struct catalog *catalog, int64_t id, int64_t since);
int catalog_delete_due(struct catalog *catalog, int64_t id);

/* Makes due the records of which some parity reaches past the first `size` bytes of a pack. */
int catalog_make_due_beyond(struct catalog *catalog, int64_t pack, uint64_t size);

/* A record is being deleted. It is due if it has stripes, and otherwise no longer. */
int catalog_abandon_stripes(struct catalog *catalog, int64_t id);

/* The lowest id above `after` that is due since a time that is not `recent`; the first time. */
int catalog_next_due(struct catalog *catalog, int64_t after, struct range recent, int64_t *id,
                     int64_t *since);
int catalog_earliest_due(struct catalog *catalog, int64_t *since);
