/*
 * Waking a thread takes longer than serving most requests, and a program that has just had a reply
 * usually asks again at once. So during a *run* of quick requests, a small *crew* serves them all:
 * a thread for each program, and no more than there are cores. A request would wake any other
 * thread that was in read(), so those stand by. The crew polls for its next request.
 *
 * A crew of one has a second manner, if the daemon has the right. It moves to the program's core,
 * *gives way* as it replies (see core.c), and runs again when the program waits for its next reply.
 * Then nobody is woken on another core, and nobody spins. manner.c chooses between the two.
 *
 * The run ends when requests come late, or wait behind slow ones. Then every thread sleeps in
 * read(). A *sentry* keeps watch during a run, and ends it if a tick passes with no request taken,
 * or with a thread kept off its core. So no request loses much over two ticks by a run, and an idle
 * mount has no timer.
 */
#include "fs/mount/listener.h"

#include <errno.h>
#include <linux/fuse.h>
#include <poll.h>
#include <sched.h>
#include <stdatomic.h>
#include <unistd.h>

#include "common/lock.h"
#include "crc/pipeline.h"
#include "fs/mount/core.h"
#include "fs/mount/manner.h"

#define LATE_NS (100 * NS_PER_US)
#define WAKING_NS (150 * NS_PER_US) /* that a sleeping program and thread may add to that */
#define SLOW_NS (50 * NS_PER_US)
#define TICK_MS 1

/* A run goes on while two requests in three suit it. */
#define REWARD 1
#define PENALTY (-2)
#define MAX_CREDIT 32

/* The requests between two runs. They double after each run that was too short to pay. */
#define MIN_REST 16
#define MAX_REST 4096
#define PAYING_RUN 256

struct listener {
    bool eager, may_give_way;
    unsigned cores;
    pthread_t sentry;
    struct manner manner; /* the sentry's */

    atomic_bool running;
    atomic_bool gives_way; /* if the crew is one */
    atomic_int credit;     /* between runs, minus the rest that is left */
    atomic_uint crew;
    atomic_uint working; /* threads that are not standing by */
    atomic_uint reading;
    atomic_uint taken; /* counts requests */
    _Atomic int64_t replied_at;
    _Atomic uint64_t callers; /* a bit for each, in this tick */

    _Atomic pid_t giver; /* the thread that has given way, or 0 */
    _Atomic int64_t gave_way_at;

    pthread_mutex_t mutex; /* guards the rest, and changes to `running` */
    pthread_cond_t wanted, begun;
    unsigned taken_before_run;
    int rest;
    bool closing;
};

/* This thread, and the request that it took last. */
static _Thread_local struct server {
    struct listener *listener;
    pid_t thread;
    struct fuse_in_header request;
    unsigned serial;
    int64_t taken_at, replied_at;
    int penalty;    /* for the requests that it has kept waiting */
    unsigned apart; /* times in a row that it gave way, and the program ran elsewhere */
} self;

/* ---- Runs ---- */

static void begin_run(struct listener *listener)
{
    pthread_mutex_lock(&listener->mutex);
    if (!listener->running) {
        listener->taken_before_run = listener->taken;
        listener->crew = 1;
        listener->running = true;
        pthread_cond_signal(&listener->begun);
    }
    pthread_mutex_unlock(&listener->mutex);
}

static void end_run(struct listener *listener)
{
    pthread_mutex_lock(&listener->mutex);
    if (listener->running) {
        bool paid = listener->taken - listener->taken_before_run >= PAYING_RUN;

        listener->rest = paid ? MIN_REST : MIN(2 * listener->rest, MAX_REST);
        listener->credit = -listener->rest;
        listener->running = false;
        pthread_cond_broadcast(&listener->wanted);
    }
    pthread_mutex_unlock(&listener->mutex);
}

/* Two threads at once may lose a score, which does no harm. A run begins with full credit. */
static void score(struct listener *listener, int points)
{
    int credit = listener->credit + points;

    listener->credit = !listener->running && credit > 0 ? MAX_CREDIT : MIN(credit, MAX_CREDIT);
    if (listener->running != (credit > 0))
        (credit > 0 ? begin_run : end_run)(listener);
}

/* ---- The sentry ---- */

/* Ends the run if a thread that gave way has been kept off its core. Says whether any has given. */
static bool rescue_giver(struct listener *listener)
{
    pid_t giver = listener->giver;

    if (giver && monotonic_ns() - listener->gave_way_at > TICK_MS * NS_PER_MS) {
        end_run(listener);
        core_take_back(giver);
    }
    return giver;
}

static void fit_crew(struct listener *listener)
{
    unsigned callers = (unsigned)__builtin_popcountll(atomic_exchange(&listener->callers, 0));

    pthread_mutex_lock(&listener->mutex);
    listener->crew = MAX(MIN(callers, listener->cores), 1);
    for (unsigned i = listener->working; i < listener->crew; i++)
        pthread_cond_signal(&listener->wanted);
    pthread_mutex_unlock(&listener->mutex);
}

/* A tick in which the run ended, or had several programs, says nothing of the manner. */
static void fit_manner(struct listener *listener, unsigned requests, int64_t ns)
{
    if (listener->may_give_way && listener->running && listener->crew == 1)
        manner_observe(&listener->manner, requests, ns);
    listener->gives_way = listener->may_give_way && !manner_polls(&listener->manner);
}

/* False if the listener is being closed. */
static bool wait_for_run(struct listener *listener)
{
    pthread_mutex_lock(&listener->mutex);
    while (!listener->running && !listener->closing)
        pthread_cond_wait(&listener->begun, &listener->mutex);

    bool closing = listener->closing;
    pthread_mutex_unlock(&listener->mutex);
    return !closing;
}

static void *keep_watch(void *argument)
{
    struct listener *listener = argument;

    while (wait_for_run(listener)) {
        bool running;

        listener->callers = 0;
        do {
            unsigned taken = listener->taken;
            int64_t began_at = monotonic_ns();

            sleep_ms(TICK_MS);
            if (listener->taken == taken)
                end_run(listener);
            fit_crew(listener);
            fit_manner(listener, listener->taken - taken, monotonic_ns() - began_at);
            running = listener->running;
        } while (rescue_giver(listener) || running);
    }
    return NULL;
}

struct listener *listener_open(bool eager)
{
    struct listener *listener = xcalloc(1, sizeof(*listener));

    *listener = (struct listener){eager,
                                  eager && core_may_give_way(),
                                  pipeline_default_threads(),
                                  .credit = -MIN_REST,
                                  .mutex = PTHREAD_MUTEX_INITIALIZER,
                                  .wanted = PTHREAD_COND_INITIALIZER,
                                  .begun = PTHREAD_COND_INITIALIZER,
                                  .rest = MIN_REST};
    listener->gives_way = listener->may_give_way;
    if (eager && thread_start(&listener->sentry, keep_watch, listener))
        listener->eager = false;
    return listener;
}

void listener_close(struct listener *listener)
{
    if (listener->eager) {
        pthread_mutex_lock(&listener->mutex);
        listener->closing = true;
        pthread_cond_signal(&listener->begun);
        pthread_mutex_unlock(&listener->mutex);
        pthread_join(listener->sentry, NULL);
    }
    free(listener);
}

/* ---- The threads that serve ---- */

/* Or an error, which read() will tell. */
static bool has_request(int fd, int wait_ms)
{
    return poll(&(struct pollfd){fd, POLLIN}, 1, wait_ms) != 0;
}

/* No program waits for a FORGET or a RELEASE, so after one there is nobody to give way to. */
static bool is_awaited(const struct fuse_in_header *request)
{
    return request->opcode != FUSE_FORGET && request->opcode != FUSE_BATCH_FORGET &&
           request->opcode != FUSE_RELEASE && request->opcode != FUSE_RELEASEDIR;
}

static void enlist(struct listener *listener)
{
    self = (struct server){listener, gettid()};
    listener->working++;
}

/* The thread that took the latest request is never one too many, unless another is in read(). */
static bool is_spare(const struct listener *listener)
{
    return listener->running && listener->working > listener->crew &&
           (listener->reading > 0 || listener->taken != self.serial);
}

static void stand_by(struct listener *listener)
{
    pthread_mutex_lock(&listener->mutex);
    if (is_spare(listener)) {
        listener->working--;
        do
            pthread_cond_wait(&listener->wanted, &listener->mutex);
        while (listener->running && listener->working >= listener->crew);
        listener->working++;
    }
    pthread_mutex_unlock(&listener->mutex);
}

static bool shares_core(const struct listener *listener)
{
    return listener->gives_way && listener->crew == 1;
}

/* Moving costs as much as several requests, and may not help, so it is tried ever less often. */
static void poll_for_request(struct listener *listener, int fd)
{
    bool waits = !has_request(fd, 0);

    self.apart = waits && shares_core(listener) ? self.apart + 1 : 0;
    while (waits && !has_request(fd, 0) && monotonic_ns() - self.replied_at < LATE_NS)
        sched_yield();
    if (self.apart > 1 && powerof2(self.apart) && has_request(fd, TICK_MS))
        core_join((pid_t)self.request.pid);
}

/* Whether the request that is being served, or has just been, has kept another waiting. */
static void note_service(struct listener *listener, int fd)
{
    listener->replied_at = self.replied_at = monotonic_ns();

    int64_t slowness = MIN((self.replied_at - self.taken_at) / SLOW_NS, MAX_CREDIT);
    self.penalty = slowness && has_request(fd, 0) ? PENALTY * (int)slowness : 0;
}

/* Of the request that has just been taken. Between runs, a late one only fails to count. */
static int promptness(const struct listener *listener, bool in_crew)
{
    if (in_crew)
        return self.taken_at - self.replied_at > LATE_NS ? PENALTY : REWARD;
    return self.taken_at - listener->replied_at > LATE_NS + WAKING_NS ? 0 : REWARD;
}

/* libfuse stops its threads by cancelling them. That waits for read(), where they hold nothing. */
ssize_t listener_read(struct listener *listener, int fd, void *buffer, size_t size)
{
    int cancelling;

    if (!listener->eager)
        return read(fd, buffer, size);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancelling);
    if (self.listener != listener)
        enlist(listener);
    else if (!self.replied_at)
        note_service(listener, fd);
    if (self.penalty && listener->running)
        score(listener, self.penalty);

    bool in_crew = listener->running && !is_spare(listener);
    if (!in_crew && listener->running)
        stand_by(listener);
    listener->reading++;
    if (in_crew)
        poll_for_request(listener, fd);
    pthread_setcancelstate(cancelling, NULL);

    ssize_t length = read(fd, buffer, size);
    self.taken_at = monotonic_ns();
    self.serial = ++listener->taken;
    listener->reading--;
    self.request = length > 0 ? *(struct fuse_in_header *)buffer : (struct fuse_in_header){0};
    if (self.request.pid)
        listener->callers |= (uint64_t)1 << self.request.pid % 64;
    if (!self.penalty)
        score(listener, promptness(listener, in_crew));
    if (!in_crew)
        self.apart = 0;
    self.replied_at = 0;
    return length;
}

static bool should_give_way(const struct listener *listener)
{
    return shares_core(listener) && listener->running && !self.penalty && is_awaited(&self.request);
}

/* The run may have ended, and the sentry gone, before it could see a giver. So this asks again. */
static ssize_t reply_giving_way(struct listener *listener, int fd, const struct iovec *parts,
                                int count)
{
    listener->gave_way_at = self.replied_at;
    if (listener->running)
        core_give_way();

    ssize_t length = writev(fd, parts, count);
    int cause = errno;

    core_take_back(0);
    listener->giver = 0;
    errno = cause;
    return length;
}

ssize_t listener_reply(struct listener *listener, int fd, const struct iovec *parts, int count)
{
    const struct fuse_out_header *reply = parts[0].iov_base;

    if (self.listener != listener || reply->unique != self.request.unique)
        return writev(fd, parts, count);
    assert(no_lock_is_held());
    note_service(listener, fd);
    if (should_give_way(listener) &&
        atomic_compare_exchange_strong(&listener->giver, &(pid_t){0}, self.thread))
        return reply_giving_way(listener, fd, parts, count);
    return writev(fd, parts, count);
}
