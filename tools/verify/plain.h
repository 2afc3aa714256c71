/* crcfs-verify --manifest: a plain directory, with a manifest in place of a catalog. */
#pragma once

#include "tools/session.h"

/* `dir` is NULL for the manifest's own. Returns the exit status. */
int verify_plain(struct session *session, const char *manifest, const char *dir);
