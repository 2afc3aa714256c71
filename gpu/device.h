/*
 * The first CUDA device, through the driver's API, which is loaded at run time. Any thread may
 * call. Calls that can fail return a negative errno. One address space spans host and device.
 */
#pragma once

#include "crc/lane.h"
#include "gpu/launch.h"

struct device;

/* -ENODEV if there is no driver or no device. */
int device_open(struct device **out, struct error *error);

/* Waits for the streams, and releases all that was allocated or pinned. */
void device_close(struct device *device);

/* One call of these three at a time. Host memory is pinned, and a kernel can use it in place. */
int device_alloc(struct device *device, size_t size, uint64_t *out, struct error *error);
int device_alloc_host(struct device *device, size_t size, void **out, struct error *error);
int device_pin(struct device *device, void *buffer, size_t size, struct error *error);

/* Queues a copy. Each end lies within one allocation or pinned buffer. */
int device_copy(struct device *device, unsigned stream, uint64_t to, uint64_t from, size_t size,
                struct error *error);

/* Queues the kernel, for one task or more. The caller fills in tasks, results, count and set. */
int device_launch(struct device *device, unsigned stream, struct launch launch,
                  struct error *error);

/* Sleeps until the stream has done all that was queued. */
int device_wait(struct device *device, unsigned stream, struct error *error);
