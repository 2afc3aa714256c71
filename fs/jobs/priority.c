/* Linux keeps all three priorities for each thread, so a call for "this process" sets just one. */
#include "fs/jobs/priority.h"

#include <sched.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/thread.h"

/* From ioprio_set(2); <linux/ioprio.h> came only with Linux 5.15. */
#define IO_OF_THREAD 1
#define IO_PRIORITY(class, level) ((class) << 13 | (level))
#define IO_NORMAL IO_PRIORITY(2, 4)

struct call {
    struct job *job;
    void (*run)(struct job *job);
};

static int64_t io_priority(void)
{
    return syscall(SYS_ioprio_get, IO_OF_THREAD, 0);
}

void priority_describe(json_object *request)
{
    json_set_int(request, "nice", getpriority(PRIO_PROCESS, 0));
    json_set_bool(request, "cpu_idle", sched_getscheduler(0) == SCHED_IDLE);
    json_set_int(request, "io_priority", io_priority());
}

/* In both scales a greater number is a lower priority. Returns 0 or a negative errno. */
static int lower_priority(json_object *request)
{
    int niceness = (int)MIN(json_int(request, "nice"), PRIO_MAX);
    int64_t io = json_int(request, "io_priority");

    if (niceness > getpriority(PRIO_PROCESS, 0) && setpriority(PRIO_PROCESS, 0, niceness) < 0)
        return -errno;
    if (json_flag(request, "cpu_idle") &&
        sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0}) < 0)
        return -errno;
    if (io > MAX(io_priority(), IO_NORMAL) && syscall(SYS_ioprio_set, IO_OF_THREAD, 0, io) < 0)
        return -errno;
    return 0;
}

static void run_anyway(const struct call *call, int err)
{
    if (err)
        job_notice(call->job, NULL, "the daemon cannot lower its priority to this command's: %s",
                   error_text(err));
    call->run(call->job);
}

static void *run_lowered(void *argument)
{
    const struct call *call = argument;

    run_anyway(call, lower_priority(call->job->request));
    return NULL;
}

/*
 * A thread cannot take its priority back, and the caller has a checkpoint to make, for which the
 * mount's writers may be waiting. So the job gets a thread of its own.
 */
void priority_run(struct job *job, void (*run)(struct job *job))
{
    struct call call = {job, run};
    pthread_t thread;
    int err = thread_start(&thread, run_lowered, &call);

    if (err)
        run_anyway(&call, err);
    else
        pthread_join(thread, NULL);
}
