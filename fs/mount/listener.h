/* How the mount's threads wait for the kernel's requests. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/types.h>

struct listener {
    bool may_poll;
    pthread_mutex_t sentry; /* held by the one thread that keeps watch */
    atomic_int credit;      /* above 0 while polling pays */
    atomic_int reading;     /* threads that poll the device, or are in read() */
    atomic_int serving;     /* requests in hand that a program waits for */
    atomic_uint taken;      /* counts requests */
};

/* As read() of the device, by any number of threads. A process has one listener. */
ssize_t listener_read(struct listener *listener, int fd, void *buffer, size_t size);
