/*
 * Giving the room of deleted rows back to the disk. It is safe to kill, and can be left undone: the
 * only failure that is returned is -ECATALOG, once, if it meets damage.
 */
#pragma once

#include "db/catalog.h"

/* Whether so much of the file is unused that shrinking it is worth while. */
bool catalog_is_wasteful(struct catalog *catalog);

/*
 * If so, shrinks it in small steps, between which others can use it, for about so long. Returns
 * 1 if there is more to do.
 */
int catalog_shrink(struct catalog *catalog, int64_t duration_ns);

/*
 * A catalog from before format 5 cannot shrink in steps until it has been rewritten. This does that
 * if it holds no more than `limit` bytes, and there is room. It shuts out all other threads.
 */
int catalog_make_shrinkable(struct catalog *catalog, uint64_t limit);
