/*
 * Waking a thread takes longer than serving most requests, and a program that has just had a reply
 * usually asks again at once. So while requests come one at a time, one thread serves them all, and
 * polls in between. When they overlap or come late, every thread simply sleeps in read().
 *
 * A request would wake a thread in read() even if another were polling, so meanwhile the others
 * stand by. One of them, the sentry, ends the polling if a tick passes with no request taken. So no
 * request waits much over two ticks behind a slow one, and an idle mount has no timer.
 */
#include "fs/mount/listener.h"

#include <linux/fuse.h>
#include <poll.h>
#include <unistd.h>

#include "common/util.h"

#define POLL_NS (100 * NS_PER_US)
#define SLOW_NS (200 * NS_PER_US)
#define TICK_MS 1

/* Polling goes on while two requests in three suit it. Each time that it ends, it owes REST. */
#define REWARD 1
#define PENALTY (-2)
#define MAX_CREDIT 16
#define REST 128

/* Two threads at once may lose a score, which does no harm. */
static void score(struct listener *listener, bool suits)
{
    int before = listener->credit, after = before + (suits ? REWARD : PENALTY);

    listener->credit = before > 0 && after <= 0 ? -REST : MIN(MAX(after, -REST), MAX_CREDIT);
}

/* Or an error, which read() will tell. */
static bool has_request(int fd)
{
    return poll(&(struct pollfd){fd, POLLIN}, 1, 0) != 0;
}

/* A late catch is a miss too: this thread has lost its core, so there is none to spare. */
static bool catch_request(int fd)
{
    int64_t deadline = monotonic_ns() + POLL_NS;

    while (!has_request(fd) && monotonic_ns() < deadline)
        continue;
    return monotonic_ns() < deadline;
}

/* A program does not wait for the others, so its own next request may overlap them. */
static bool is_awaited(const struct fuse_in_header *request)
{
    return request->opcode != FUSE_FORGET && request->opcode != FUSE_BATCH_FORGET &&
           request->opcode != FUSE_RELEASE && request->opcode != FUSE_RELEASEDIR;
}

/* libfuse stops its threads by cancelling them, which must not leave the mutex held. */
static void stand_by(struct listener *listener)
{
    int cancelling;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancelling);
    pthread_mutex_lock(&listener->sentry);
    while (listener->credit > 0) {
        unsigned taken = listener->taken;

        sleep_ms(TICK_MS);
        if (listener->taken == taken)
            listener->credit = -REST;
    }
    pthread_mutex_unlock(&listener->sentry);
    pthread_setcancelstate(cancelling, NULL);
}

/* The request that this thread took last. */
struct last_request {
    bool awaited;
    int64_t taken_at;
};

/* One that is there already came while the last was being served, and has waited for it. */
static void poll_for_request(struct listener *listener, int fd, const struct last_request *last)
{
    if (!has_request(fd))
        score(listener, catch_request(fd));
    else if (monotonic_ns() - last->taken_at > SLOW_NS)
        listener->credit = -REST;
    else if (last->awaited)
        score(listener, false);
}

ssize_t listener_read(struct listener *listener, int fd, void *buffer, size_t size)
{
    static _Thread_local struct last_request last;

    if (!listener->may_poll)
        return read(fd, buffer, size);
    listener->serving -= last.awaited;

    bool alone = listener->serving == 0;
    bool polling = listener->credit > 0;
    bool polls = polling && alone && listener->reading == 0;

    if (last.awaited && !polls)
        score(listener, alone);
    if (polling && !polls)
        stand_by(listener);
    listener->reading++;
    if (polls)
        poll_for_request(listener, fd, &last);

    ssize_t length = read(fd, buffer, size);
    last = (struct last_request){length > 0 && is_awaited(buffer), monotonic_ns()};
    listener->taken++;
    listener->serving += last.awaited;
    listener->reading--;
    return length;
}
