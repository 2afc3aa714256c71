/* Fitting a copy of a catalog to the tree that it is about to be installed in. */
#pragma once

#include "fs/jobs/copies/install.h"

/*
 * Takes out of `draft` the evidence (see db/evidence.h) that is another tree's, and puts in that of
 * the catalog which it will replace. The changes are durable on return.
 */
int hand_over_evidence(const struct install *install, struct catalog *draft, bool restoring,
                       struct error *error);
