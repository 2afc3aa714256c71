#include "common/thread.h"

#include <signal.h>

#define SPIN_NS 30000

int thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    static const int faults[] = {SIGBUS, SIGFPE, SIGILL, SIGSEGV}; /* if blocked, these kill */
    sigset_t all, before;

    sigfillset(&all);
    for (size_t i = 0; i < ARRAY_SIZE(faults); i++)
        sigdelset(&all, faults[i]);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    int err = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return -err;
}

void busy_mutex_lock(pthread_mutex_t *mutex)
{
    for (int64_t deadline = 0; pthread_mutex_trylock(mutex);) {
        int64_t now = monotonic_ns();

        deadline = deadline ? deadline : now + SPIN_NS;
        if (now > deadline) {
            pthread_mutex_lock(mutex);
            return;
        }
    }
}

void condition_init(pthread_cond_t *condition)
{
    pthread_condattr_t attributes;

    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

bool condition_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t deadline)
{
    struct timespec when = {deadline / NS_PER_S, deadline % NS_PER_S};

    return pthread_cond_timedwait(condition, mutex, &when) == 0;
}
