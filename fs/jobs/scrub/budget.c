/*
 * Readers take turns, and the gap between two turns is whichever is longer: what the rate asks
 * for, or what leaves the disk to the mount. I/O priorities cannot do the second, as most of the
 * kernel's schedulers ignore them.
 */
#include "fs/jobs/scrub/budget.h"

#include <time.h>

/* While the mount is in use, a scrub works for one part in this many of the time. */
#define YIELD_FACTOR 6
#define YIELD_LINGER (250 * NS_PER_MS)
#define YIELD_MAX (2 * NS_PER_S)

/* The longest sleep with no look at the job, and the most lost time that a rate makes up for. */
#define TICK (50 * NS_PER_MS)

/* A scrub has a pipeline of its own, so this moves only with other reads and writes. */
static uint64_t bytes_served(struct volume *volume)
{
    struct pipeline_stats stats = pipeline_stats(volume_pipeline(volume));

    return stats.cpu_bytes + stats.gpu_bytes;
}

void budget_init(struct budget *budget, struct job *job)
{
    int64_t now = monotonic_ns(), seconds = json_int(job->request, "max_time");
    int64_t bytes = json_int(job->request, "max_bytes");

    *budget = (struct budget){
        .job = job,
        .segment_size = volume_info(job->volume).segment_size,
        .deadline = seconds > 0 && seconds < INT32_MAX ? now + seconds * NS_PER_S : INT64_MAX,
        .rate = (uint64_t)MAX(json_int(job->request, "rate"), 0),
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .bytes_left = bytes > 0 ? (uint64_t)bytes : UINT64_MAX,
        .last_turn = now,
        .served = bytes_served(job->volume),
    };
}

static bool is_spent(const struct budget *budget)
{
    return budget->drawn_on && (!budget->bytes_left || monotonic_ns() >= budget->deadline);
}

bool budget_is_spent(struct budget *budget)
{
    pthread_mutex_lock(&budget->mutex);
    bool spent = is_spent(budget);
    pthread_mutex_unlock(&budget->mutex);
    return spent;
}

bool budget_take(struct budget *budget, struct range *slice)
{
    pthread_mutex_lock(&budget->mutex);
    bool granted = !is_spent(budget);
    if (granted) {
        uint64_t most = MIN(budget->bytes_left, HANDLE_MAX_IO);
        if (budget->rate) /* a slow scrub is a steady one too */
            most = MIN(most, DIV_ROUND_UP(budget->rate, 4));
        slice->end = MIN(slice->end, ROUND_UP(slice->start + most, budget->segment_size));
        budget->bytes_left -= MIN(budget->bytes_left, slice->end - slice->start);
    }
    budget->drawn_on = true;
    pthread_mutex_unlock(&budget->mutex);
    return granted;
}

static int64_t take_turn(struct budget *budget, uint64_t bytes, int64_t worked)
{
    uint64_t served = bytes_served(budget->job->volume);
    int64_t now = monotonic_ns();
    int64_t gap = budget->rate ? (int64_t)(bytes * NS_PER_S / budget->rate) : 0;

    pthread_mutex_lock(&budget->mutex);
    if (served > budget->served) {
        budget->served = served;
        budget->yield_until = now + YIELD_LINGER;
    }
    int64_t turn = MAX(budget->last_turn, now - TICK) + gap;
    if (now < budget->yield_until)
        turn =
            MAX(turn, MAX(budget->last_turn, now - worked) + MIN(worked * YIELD_FACTOR, YIELD_MAX));
    budget->last_turn = turn;
    pthread_mutex_unlock(&budget->mutex);
    return turn;
}

bool budget_wait(struct budget *budget, uint64_t bytes, int64_t worked)
{
    int64_t turn = take_turn(budget, bytes, worked);

    for (int64_t now; (now = monotonic_ns()) < turn;) {
        if (job_cancelled(budget->job))
            return false;
        if (now >= budget->deadline)
            return !atomic_exchange(&budget->has_read, true);
        nanosleep(&(struct timespec){.tv_nsec = MIN(turn - now, TICK)}, NULL);
    }
    budget->has_read = true;
    return true;
}
