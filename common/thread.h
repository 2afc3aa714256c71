/* Threads that leave signals to the main one, and conditions that keep time with monotonic_ns(). */
#pragma once

#include <pthread.h>

#include "common/util.h"

/* As pthread_create(), with signals blocked, but for faults. Returns 0 or a negative errno. */
int thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

/*
 * For a mutex that is held for microseconds, and often: it spins before it sleeps, since waking a
 * thread takes longer than that.
 */
void busy_mutex_lock(pthread_mutex_t *mutex);

/* For a condition that condition_wait_until() is to wait on. */
void condition_init(pthread_cond_t *condition);

/* Returns false once monotonic_ns() has reached `deadline`. */
bool condition_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t deadline);
