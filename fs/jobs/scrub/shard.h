/*
 * One of N equal shares of a scrub, which N processes work out with no word between them.
 * Not thread-safe.
 *
 * Request: "shard", from 1, and "shards". Event: "plan", whose "digest" is the same in two shards
 * only if they saw the same files with the same records, and so divided them alike.
 */
#pragma once

#include "fs/jobs/scrub/queue.h"

struct shard;

/*
 * Takes every file from `queue`, claims them all for the scrub that began at `run`, and divides
 * them. The catalog must be a private copy.
 */
struct shard *shard_open(struct job *job, struct queue *queue, int64_t run);
void shard_close(struct shard *shard);

/* As queue_next(), for this shard's files. The first and the last may be parts. */
bool shard_next(struct shard *shard, struct found_file *found);

/* Whether an error, which has been reported, keeps it from handing out its whole share. */
bool shard_has_failed(const struct shard *shard);

/* How many files all the shards have, and about how many bytes each will read. */
uint64_t shard_all_files(const struct shard *shard);
uint64_t shard_bytes(const struct shard *shard);

/* Makes the status of the file with the record `id` say nothing of the bytes outside `part`. */
void shard_narrow(const struct part *part, struct file_status *status);
