/*
 * Keeping files' parity current. A stripe's parity carries the CRCs of what it was made from, so it
 * is *current* just when those are the record's: nothing has to be told of a write.
 */
#pragma once

#include "fs/volume/sources/sources.h"

/* Whether this process makes parity. */
bool parity_is_made(struct sources *sources);

/* The most memory that the making of one stripe takes. */
size_t parity_stripe_memory(struct sources *sources);

struct coverage {
    uint64_t bytes; /* that its parity takes */
    bool complete;  /* all of its data has current parity, and as much as is set */
};

/* The pack that was looked at last, which spares a run of calls most looks. At first all zeros. */
struct coverage_memo {
    int64_t pack;
    uint64_t size;
};

/* From the catalog and the sizes of the packs. It reads no parity. */
int parity_coverage(struct sources *sources, struct file *file, struct coverage_memo *memo,
                    struct coverage *coverage);

/* Gives up the parity of a record that has been deleted. */
int parity_abandon(struct sources *sources, int64_t id);

/* As packs_evict() and packs_recover(). */
void parity_evict(struct sources *sources);
void parity_recover(struct sources *sources);

/* Makes parity durable, and gives back space. If `thorough`, also what a crash has left. */
int parity_tidy(struct sources *sources, bool thorough, const struct cancel *cancel);

/* ---- Making one file's parity, from slices of it as they are checked ---- */

struct making;

/* It `audits` parity that is current by reading it, and otherwise only sees that it is there. */
struct making *making_open(struct sources *sources, struct file *file, bool audits);
void making_close(struct making *making);

/*
 * Takes a slice that lies in one stripe, with the CRCs of its bytes, which are unknown if any is
 * bad. A stripe that needs parity gets it with its last slice. Any thread may call.
 */
void making_feed(struct making *making, struct range slice, const uint8_t *data,
                 const struct known_sums *sums);

/* The rest are for one thread, while none feeds. */

/*
 * Steps `stripe`, at first all zeros, to the bytes of the next one that still needs parity and can
 * be given it, and is then ready to be fed those. On the way it gives up parity of which the file
 * has no more use. -ENOENT at the end.
 */
int making_next(struct making *making, struct range *stripe);

/* Whether some parity could not be stored. If so, says why. */
bool making_has_failed(struct making *making, struct error *error);
