/* Any checksums of bytes that come in order. Digests are libcrypto's. One thread at a time. */
#pragma once

#include "common/cancel.h"
#include "crc/fixity.h"
#include "crc/pipeline.h"

struct stream;

/* The CRCs go through `pipeline`, or with NULL stay on this thread. Closing accepts NULL. */
struct stream *stream_open(checksum_set set, struct pipeline *pipeline);
void stream_close(struct stream *stream);

void stream_add(struct stream *stream, const void *data, size_t size);

/*
 * The same, for a caller that has its next bytes to wait for. If the pipeline has a core to spare,
 * a long stream is summed there, from a copy, a few MiB behind the caller at most.
 */
void stream_add_behind(struct stream *stream, const void *data, size_t size);

/* Zeros cost the CRCs nothing, but the others as much as data. -ECANCELED spoils the stream. */
int stream_add_zeros(struct stream *stream, uint64_t count, const struct cancel *cancel);

uint64_t stream_size(const struct stream *stream);

/* Of all that has been added. More may follow. */
struct fixity stream_fixity(struct stream *stream);

/* The checksums `set` of the file at `fd`, whose holes are not read. `cancel` may be NULL. */
int fixity_of_file(int fd, checksum_set set, struct pipeline *pipeline, const struct cancel *cancel,
                   struct fixity *fixity);
