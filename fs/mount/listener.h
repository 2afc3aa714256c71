/* How the mount's threads wait for the kernel's requests, and hand back their replies. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>
#include <sys/uio.h>

struct listener;

/* Unless it is `eager`, every thread simply sleeps in read(). A process has one at a time. */
struct listener *listener_open(bool eager);

/* Once the threads that read have ended. */
void listener_close(struct listener *listener);

/* As read() and writev() of the device, by any number of threads. Hold no lock. */
ssize_t listener_read(struct listener *listener, int fd, void *buffer, size_t size);
ssize_t listener_reply(struct listener *listener, int fd, const struct iovec *parts, int count);
