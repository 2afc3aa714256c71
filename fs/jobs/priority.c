/* Linux keeps all three priorities for each thread, so a call for "this process" sets just one. */
#include "fs/jobs/priority.h"

#include <sched.h>
#include <semaphore.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/thread.h"

/* From ioprio_set(2); <linux/ioprio.h> came only with Linux 5.15. */
#define IO_OF_THREAD 1
#define IO_PRIORITY(class, level) ((class) << 13 | (level))
#define IO_NORMAL IO_PRIORITY(2, 4)

struct deputy_thread {
    struct deputy deputy;
    pthread_t thread;
    sem_t asked, done;            /* unlike a mutex, neither is ever held */
    void (*work)(void *argument); /* NULL to end */
    void *argument;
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

/* Those parts of a request's priority that are lower than this thread's. */
struct lowering {
    int niceness;
    int64_t io;
    bool cpu, cpu_idle, disk;
    int err;
};

/* In both scales a greater number is a lower priority. */
static struct lowering lowering_for(json_object *request)
{
    struct lowering to = {(int)MIN(json_int(request, "nice"), PRIO_MAX),
                          json_int(request, "io_priority")};

    to.cpu = to.niceness > getpriority(PRIO_PROCESS, 0);
    to.cpu_idle = json_flag(request, "cpu_idle") && sched_getscheduler(0) != SCHED_IDLE;
    to.disk = to.io > MAX(io_priority(), IO_NORMAL);
    return to;
}

static void lower_priority(void *lowering)
{
    struct lowering *to = lowering;

    if ((to->cpu && setpriority(PRIO_PROCESS, 0, to->niceness) < 0) ||
        (to->cpu_idle && sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0}) < 0) ||
        (to->disk && syscall(SYS_ioprio_set, IO_OF_THREAD, 0, to->io) < 0))
        to->err = -errno;
}

static void await(sem_t *semaphore)
{
    while (sem_wait(semaphore) < 0)
        continue;
}

static void *serve(void *argument)
{
    struct deputy_thread *self = argument;

    for (await(&self->asked); self->work; await(&self->asked)) {
        self->work(self->argument);
        sem_post(&self->done);
    }
    return NULL;
}

static void delegate(void *context, void (*work)(void *argument), void *argument)
{
    struct deputy_thread *self = context;

    self->work = work;
    self->argument = argument;
    sem_post(&self->asked);
    if (work)
        await(&self->done);
}

struct deputy *deputy_open(struct job *job, bool tells)
{
    struct lowering to = lowering_for(job->request);

    if (!job->mountpoint || !(to.cpu || to.cpu_idle || to.disk))
        return NULL;

    struct deputy_thread *self = xcalloc(1, sizeof(*self));
    self->deputy = (struct deputy){delegate, self};
    sem_init(&self->asked, 0, 0);
    sem_init(&self->done, 0, 0);

    int err = thread_start(&self->thread, serve, self);
    if (!err)
        delegate(self, lower_priority, &to);
    if (tells && (err || to.err))
        job_notice(job, NULL, "the daemon cannot lower its priority to this command's: %s",
                   error_text(err ? err : to.err));
    if (!err)
        return &self->deputy;
    free(self);
    return NULL;
}

void deputy_close(struct deputy *deputy)
{
    if (!deputy)
        return;

    struct deputy_thread *self = deputy->context;
    delegate(self, NULL, NULL);
    pthread_join(self->thread, NULL);
    free(self);
}
