/*
 * A backlog: bytes that another thread works through, in order, while their giver goes on.
 *
 * SHA-256 takes about as long as it takes to get the bytes, from a disk or a writer. Side by side
 * the two cost the time of one. The thread and its buffer last only while bytes keep coming, and
 * only if the pipeline has a core to spare: otherwise the giver does the work itself.
 */
#pragma once

#include "crc/pipeline.h"

struct backlog;

typedef void backlog_consumer(void *context, const void *data, size_t size);

/* One thread at a time may call these. Closing waits for the consumer, and accepts NULL. */
struct backlog *backlog_open(struct pipeline *pipeline, backlog_consumer *consume, void *context);
void backlog_close(struct backlog *backlog);

/* Copies the bytes, and waits only for room. */
void backlog_add(struct backlog *backlog, const void *data, size_t size);

/* Returns once all have been consumed. Accepts NULL. */
void backlog_drain(struct backlog *backlog);
