/*
 * Inside fs/volume/record: a ledger is one file's record, with its segment sums behind a bounded
 * cache.
 *
 * Whole segments live in chunks, and a partial last segment in the record. A chunk with no row
 * is all zeros, unless it is in record.blank: then it is all unknown. Outside record.blank, every
 * segment is known. So holes, and files not yet read, cost neither time nor space.
 *
 * A CRC is linear, so record.total follows each change to a segment without a look at the others.
 *
 * The user locks. Segments are named by index, and ranges of them exclude their end.
 */
#pragma once

#include <stdatomic.h>

#include "fs/volume/record/segments.h"

/* What all the ledgers of a volume share. */
struct ledgers {
    struct catalog *catalog;
    uint32_t segment_size;
    struct sums zeros; /* every sum of a whole segment */
    atomic_size_t extra_slots;
};

struct ledger {
    struct ledgers *shared; /* the user fills in these two */
    sum_set sums;           /* the volume's, when the record came into use */
    struct record record;
    uint64_t changes; /* counts those to its sums and its size */
    bool dirty;       /* whoever changes `record` sets this */
    bool stored;      /* the catalog has a row, with this inode number */
    bool audited;
    struct cached_chunk **slots;
    size_t slot_count;
};

/* `catalog` must outlive it. There is nothing to free. */
void ledgers_init(struct ledgers *shared, struct catalog *catalog, const struct settings *settings);

/* Fills in the rest. ledger_free() follows even after an error, and writes nothing. */
int ledger_load(struct ledger *ledger, int64_t id);
void ledger_free(struct ledger *ledger);

/* Writes the record and its changed chunks to the catalog, to commit together. */
int ledger_flush(struct ledger *ledger);

/* Gives the empty ledger `to` the sums of `from`. */
int ledger_copy(struct ledger *to, struct ledger *from);

/* How many segments there are, a partial one included. */
uint64_t ledger_segments(const struct ledger *ledger);

/* In bytes. Only the last can be short. */
uint32_t ledger_segment_length(const struct ledger *ledger, uint64_t index);

/* The sums of one segment, or of a run that is all zeros. Setting them updates record.total. */
int ledger_get(struct ledger *ledger, uint64_t index, struct known_sums *sums);
int ledger_set(struct ledger *ledger, uint64_t index, const struct known_sums *sums);
int ledger_set_zeros(struct ledger *ledger, uint64_t from, uint64_t to);

/* Appends zeros. */
int ledger_grow(struct ledger *ledger, uint64_t size);

/* What remains of a segment that is cut becomes unknown. */
int ledger_shrink(struct ledger *ledger, uint64_t size);

/* Starts again, with `size` bytes of which nothing is known. */
int ledger_forget(struct ledger *ledger, uint64_t size);
bool ledger_knows_nothing(const struct ledger *ledger);

/* Works out record.total once the last segment is known. `thorough` looks for added sums too. */
int ledger_settle(struct ledger *ledger, bool thorough);

/* The CRCs of a run of segments, as far as they are known for all of it. */
int ledger_combine(struct ledger *ledger, uint64_t from, uint64_t to, struct known_sums *sums);

/* The first segment of the run that is as sought, or `to`. */
int ledger_find(struct ledger *ledger, uint64_t from, uint64_t to, struct sought sought,
                uint64_t *index);

/* -ECATALOG if a chunk's row is damaged or lost. A lost row would otherwise pass for a hole. */
int ledger_audit(struct ledger *ledger);
