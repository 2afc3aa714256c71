/*
 * The tender: a mount's thread for the files that are due. It makes a file's parity once that has
 * been quiet for a while, gives up that of deleted ones, and heals what a read has left for it.
 *
 * What is due is in the catalog, so it takes no memory and outlasts an unmount. With nothing due,
 * the thread sleeps until it is woken.
 */
#pragma once

#include "fs/volume/upkeep/upkeep.h"

struct tender;

/* It gives way to whoever else uses `served`, the volume's pipeline. No thread starts yet. */
struct tender *tender_open(const struct upkeep *upkeep, struct pipeline *served);

/* Something may have become due. With `afresh`, it does not wait out an earlier failure. */
void tender_wake(struct tender *tender, bool afresh);

/* Waits for the slice in hand. Waking it does nothing from then on. */
void tender_stop(struct tender *tender);
void tender_close(struct tender *tender);
