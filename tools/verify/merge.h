/* crcfs-verify --merge: the outputs of N shards, reported as one scrub. */
#pragma once

#include "tools/verify/report.h"

/* As session_run(), after report_begin(). It is trouble unless each shard is there once, whole. */
int merge_shards(struct session *session, char **files, int count);
