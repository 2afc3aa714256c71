/*
 * The kernel, loaded into a CUDA context, with streams and memory. Any thread may call, and keeps
 * its current context. Calls that can fail return a negative errno. One address space spans host
 * and device.
 */
#pragma once

#include "crc/lane.h"
#include "gpu/launch.h"

struct device;

/* In a CUcontext, or with NULL on the first device. -ENODEV if there is no driver or no device. */
int device_open(void *context, struct device **out, struct error *error);

/* Waits for the streams, and releases all that was allocated or pinned. */
void device_close(struct device *device);

/* One call of these three at a time. Host memory is pinned, and a kernel can use it in place. */
int device_alloc(struct device *device, size_t size, uint64_t *out, struct error *error);
int device_alloc_host(struct device *device, size_t size, void **out, struct error *error);
int device_pin(struct device *device, void *buffer, size_t size, struct error *error);

/* Queues a copy. Each end lies within one allocation or pinned buffer. */
int device_copy(struct device *device, unsigned stream, uint64_t to, uint64_t from, size_t size,
                struct error *error);

/* The device's address for memory that CUDA knows. Fails for any other. */
int device_translate(struct device *device, const void *pointer, uint64_t *out,
                     struct error *error);

/* The CUstream of one of its own. */
void *device_stream(const struct device *device, unsigned stream);

/* The `parts` that suit `count` tasks of unknown lengths. */
uint32_t device_parts(const struct device *device, uint32_t count);

/*
 * Queues the kernel on any CUstream of the context, for one task or more. The caller fills in
 * tasks, results, count, set and parts.
 */
int device_launch(struct device *device, void *stream, struct launch launch, struct error *error);

/* Sleeps until the stream has done all that was queued. */
int device_wait(struct device *device, unsigned stream, struct error *error);
