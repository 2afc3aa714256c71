/*
 * A batch of ranges. Its caller works through it, and starts helpers while the engine has threads
 * to spare. A range is read in order by one of them, unless it is a large part of a regular file
 * and only CRCs are wanted. That is shared in stripes, whose CRCs add up in any order.
 */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/thread.h"
#include "lib/stripe.h"

struct progress {
    struct sums sums;
    uint64_t next, end; /* the offsets of the stripes that nobody has taken */
    bool is_sparse;     /* and so never mapped: on tmpfs that would fill its holes */
    struct progress *below;
};

struct job {
    struct crcfs_engine *engine;
    sum_set set;
    struct crcfs_range *ranges;
    size_t count;
    struct progress *progress; /* of each range */

    pthread_mutex_t lock; /* guards all below, and a range once it is shared */
    pthread_cond_t helper_left;
    size_t begun;
    struct progress *shared; /* a stack of those with stripes left */
    unsigned helpers;
};

/*
 * False to read in order until the end. That suits a small file too, whose size may be a fiction,
 * as in /proc; and O_DIRECT, which takes no read of a ragged last stripe, and is not to be mapped.
 */
static bool plan_stripes(const struct job *job, const struct crcfs_range *range,
                         struct progress *progress)
{
    struct stat st;

    if (range->tap || !job->set || job->set & ~SUMS_CRC || range->length <= way_stripe(WAY_READ))
        return false;
    if (fstat(range->fd, &st) < 0 || !S_ISREG(st.st_mode) ||
        (uint64_t)st.st_size <= way_stripe(WAY_READ) || fcntl(range->fd, F_GETFL) & O_DIRECT)
        return false;

    bool moves = range->offset == CRCFS_HERE;
    uint64_t start = moves ? (uint64_t)lseek(range->fd, 0, SEEK_CUR) : range->offset;
    uint64_t rest = (uint64_t)st.st_size - MIN(start, (uint64_t)st.st_size);
    uint64_t length = range->length == CRCFS_TO_END ? rest : range->length;

    if (length > rest || length <= way_stripe(WAY_READ))
        return false;
    progress->next = start;
    progress->end = start + length;
    progress->is_sparse = st.st_blocks < st.st_size / 512;
    return true;
}

static bool is_hole(int fd, uint64_t start, uint64_t end)
{
    off_t data = lseek(fd, (off_t)start, SEEK_DATA);

    return data < 0 ? errno == ENXIO && lseek(fd, 0, SEEK_END) >= (off_t)end
                    : (uint64_t)data >= end;
}

static void *helper_main(void *argument);

/* With the lock held. A helper that cannot be started is done without. */
static void recruit(struct job *job)
{
    struct crcfs_engine *engine = job->engine;
    unsigned readers = engine->readers;
    pthread_t thread;

    if ((!job->shared && job->begun == job->count) || readers >= engine->threads ||
        !atomic_compare_exchange_strong(&engine->readers, &readers, readers + 1))
        return;
    if (thread_start(&thread, helper_main, job)) {
        engine->readers--;
        return;
    }
    pthread_detach(thread);
    job->helpers++;
}

static void begin_range(struct job *job)
{
    struct crcfs_range *range = &job->ranges[job->begun];
    struct progress *progress = &job->progress[job->begun++];
    struct reading whole = {job->engine, range, job->set, range->offset, range->length};

    recruit(job);
    pthread_mutex_unlock(&job->lock);
    bool striped = plan_stripes(job, range, progress);
    range->result = striped ? 0 : read_and_sum(&whole, job->engine->kind == ENGINE_GPU);
    range->summed = striped ? progress->end - progress->next : whole.summed;
    progress->sums = whole.sums;
    pthread_mutex_lock(&job->lock);

    if (striped) {
        progress->below = job->shared;
        job->shared = progress;
    }
}

static void take_stripe(struct job *job)
{
    struct progress *progress = job->shared;
    struct crcfs_range *range = &job->ranges[progress - job->progress];
    enum way way = stripe_choose_way(job->engine, !progress->is_sparse);
    struct reading stripe = {job->engine, range, job->set, progress->next,
                             MIN(way_stripe(way), progress->end - progress->next)};
    uint64_t end = stripe.offset + stripe.length;
    int err = 0;

    progress->next = end;
    if (end == progress->end || range->result)
        job->shared = progress->below;
    if (range->result)
        return;
    recruit(job);
    pthread_mutex_unlock(&job->lock);

    /* Asking for holes moves the position, which is otherwise not ours to move. */
    if (progress->is_sparse && range->offset == CRCFS_HERE &&
        is_hole(range->fd, stripe.offset, end)) {
        for_each_sum(id, job->set)
            stripe.sums.value[id] = crc_extend_zeros(id, 0, stripe.length);
    } else {
        err = stripe_sum(&stripe, way);
    }
    pthread_mutex_lock(&job->lock);

    range->result = range->result ? range->result : err;
    for_each_sum(id, job->set)
        progress->sums.value[id] ^= crc_shift(id, stripe.sums.value[id], progress->end - end);
}

/* With the lock held. False if nothing is left to take. */
static bool take_work(struct job *job)
{
    if (job->shared)
        take_stripe(job);
    else if (job->begun < job->count)
        begin_range(job);
    else
        return false;
    return true;
}

/* It gives way to other callers, which read on their own threads whatever the count. */
static void *helper_main(void *argument)
{
    struct job *job = argument;
    struct crcfs_engine *engine = job->engine;

    pthread_mutex_lock(&job->lock);
    while (engine->readers <= engine->threads && take_work(job))
        continue;
    engine->readers--;
    job->helpers--;
    pthread_cond_signal(&job->helper_left);
    pthread_mutex_unlock(&job->lock);
    return NULL;
}

static void run_job(struct job *job)
{
    job->engine->readers++;
    pthread_mutex_lock(&job->lock);
    do {
        while (take_work(job))
            continue;
        if (job->helpers) {
            job->engine->readers--;
            pthread_cond_wait(&job->helper_left, &job->lock);
            job->engine->readers++;
        }
    } while (job->helpers || job->shared);
    pthread_mutex_unlock(&job->lock);
    job->engine->readers--;
    pthread_cond_destroy(&job->helper_left);
    pthread_mutex_destroy(&job->lock);
}

static int explain(size_t index, int err)
{
    char text[128];

    return refuse(err, "range %zu: %s", index,
                  err == -ERANGE ? "the file ends before the range does"
                                 : strerror_r(-err, text, sizeof(text)));
}

/* Returns the first result that is not 0. */
static int conclude(const struct job *job, uint64_t *values)
{
    int err = 0;

    for (size_t i = 0; i < job->count; i++) {
        struct crcfs_range *range = &job->ranges[i];
        const struct progress *progress = &job->progress[i];

        if (progress->end && range->offset == CRCFS_HERE)
            lseek(range->fd, (off_t)progress->end, SEEK_SET);
        if (range->result)
            range->summed = 0;
        if (range->result && !err)
            err = explain(i, range->result);
        put_values(values, i, job->set, range->result ? &(struct sums){0} : &progress->sums);
    }
    return err;
}

int crcfs_sum_ranges(struct crcfs_engine *engine, unsigned sums, struct crcfs_range *ranges,
                     size_t count, uint64_t *values)
{
    int err = check_batch(engine, sums, ranges, count, values);

    for (size_t i = 0; !err && i < count; i++)
        if (ranges[i].flags)
            err = refuse(-EINVAL, "range %zu has a flag that this libcrcfs does not have", i);

    AUTO_FREE struct progress *progress = err || !count ? NULL : calloc(count, sizeof(*progress));

    if (!progress) {
        if (!err && count)
            err = refuse(-ENOMEM, "out of memory for %zu ranges", count);
        for (size_t i = 0; ranges && i < count; i++) {
            ranges[i].result = err;
            ranges[i].summed = 0;
        }
        return err;
    }

    struct job job = {
        engine, sums, ranges, count, progress, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
    run_job(&job);
    return conclude(&job, values);
}
