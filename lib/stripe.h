/* Inside lib/: the CRCs of one stripe of a large file, by whichever way is the fastest. */
#pragma once

#include "lib/reading.h"

/* Any thread may call. */
enum way stripe_choose_way(struct crcfs_engine *engine, bool may_map);

/* As read_and_sum(), for CRCs alone and a given offset and length. Its time steers later ones. */
int stripe_sum(struct reading *stripe, enum way way);
