/* Inside fs/volume/record: the cache of a ledger's chunks. */
#pragma once

#include "fs/volume/record/ledger.h"

struct cached_chunk {
    struct chunk chunk; /* with every segment filled in; those past the end of the file are zeros */
    bool dirty;
    bool stored;
};

/* The result is valid until the next call. Making room for it may flush the ledger. */
int chunk_load(struct ledger *ledger, uint64_t number, struct cached_chunk **out);

/* Drops chunks [from, to) from the cache and the catalog. Flush before the catalog is unlocked. */
int chunk_discard(struct ledger *ledger, uint64_t from, uint64_t to);

/* The first chunk at or after `from` that is in the cache or the catalog, or UINT64_MAX. */
int chunk_next(struct ledger *ledger, uint64_t from, uint64_t *number);

/* Of a whole segment. */
static inline struct known_sums ledger_zeros(const struct ledger *ledger)
{
    return (struct known_sums){ledger->sums, ledger->shared->zeros};
}

/* Whether some sum is known, and all that are known are as in `zeros`. */
bool is_zeros(const struct known_sums *sums, const struct known_sums *zeros);
