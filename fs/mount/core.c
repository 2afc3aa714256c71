/*
 * Linux wakes a thread on an idle core if there is one, and so a program and the thread that serves
 * it end up on two, each asleep half the time. Waking a core takes ten times as long as switching
 * threads on one. But a core that runs only a SCHED_IDLE thread counts as idle. So if that thread
 * replies to a program that went to sleep there, the program wakes in its place, and runs at once.
 */
#include "fs/mount/core.h"

#include <fcntl.h>
#include <sched.h>
#include <string.h>

#include "common/thread.h"

/* In /proc/PID/stat, counted from the end of the name, which may hold anything. */
#define FIELD_OF_CORE 37

static pthread_mutex_t trial = PTHREAD_MUTEX_INITIALIZER;

static void *await_trial(void *unused)
{
    pthread_mutex_lock(&trial);
    pthread_mutex_unlock(&trial);
    return unused;
}

/* It is tried on a thread that has nothing to lose by staying idle. */
bool core_may_give_way(void)
{
    pthread_t thread;

    pthread_mutex_lock(&trial);
    bool started =
        sched_getscheduler(0) == SCHED_OTHER && !thread_start(&thread, await_trial, NULL);
    bool may = started && !pthread_setschedparam(thread, SCHED_IDLE, &(struct sched_param){0}) &&
               !pthread_setschedparam(thread, SCHED_OTHER, &(struct sched_param){0});
    pthread_mutex_unlock(&trial);
    if (started)
        pthread_detach(thread);
    return may;
}

void core_give_way(void)
{
    sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0});
}

void core_take_back(pid_t thread)
{
    sched_setscheduler(thread, SCHED_OTHER, &(struct sched_param){0});
}

/* Or -1. */
static long core_of(pid_t thread)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/task/%d/stat", thread, thread);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    char text[1024] = "";
    const char *field = pread_full(fd, text, sizeof(text) - 1, 0) > 0 ? strrchr(text, ')') : NULL;

    for (int i = 0; field && i < FIELD_OF_CORE; i++)
        field = strchr(field + 1, ' ');
    return field ? strtol(field, NULL, 10) : -1;
}

void core_join(pid_t other)
{
    long core = core_of(other);
    cpu_set_t allowed, only;

    if (core < 0 || core == sched_getcpu() || sched_getaffinity(0, sizeof(allowed), &allowed) ||
        !CPU_ISSET(core, &allowed))
        return;
    CPU_ZERO(&only);
    CPU_SET(core, &only);
    sched_setaffinity(0, sizeof(only), &only);
    sched_setaffinity(0, sizeof(allowed), &allowed);
}
