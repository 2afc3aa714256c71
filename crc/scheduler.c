/*
 * There are `threads` seats on the CPU. A caller takes a free seat and sums its own request. What
 * it leaves, and the requests of callers that found no seat, wait in the queue. Workers fill the
 * other seats and serve the queue in order. When no seat is free, a feeder, one for each of the
 * GPU's streams, gathers from the queue what costs.c says will pay.
 *
 * A caller can also hand a request over to the GPU and go on. Those wait in a queue of their own,
 * which only the feeders serve. If the GPU fails, each is left to its caller.
 *
 * One lock guards everything, and is never held while summing. Whoever changes the queue or frees
 * a seat calls rouse(), so work never waits beside a lane that could do it.
 */
#include "crc/scheduler.h"

#include <errno.h>

#include "common/thread.h"
#include "crc/offload.h"
#include "crc/queue.h"

#define CPU_MAX_PIECES 512

/* How long every seat must have been taken, with work waiting, before CUDA is worth starting. */
#define PATIENCE_NS (2 * NS_PER_S)

enum gpu_state {
    GPU_NONE, /* unwanted, absent or failed: final */
    GPU_COLD,
    GPU_STARTING,
    GPU_READY,
};

struct feeder {
    struct scheduler *scheduler;
    pthread_t thread;
    struct lane_batch batch;
    struct piece pieces[LANE_MAX_SPANS];
};

struct scheduler {
    enum engine engine;
    unsigned seats;
    struct offload offload;
    struct reporter reporter;

    pthread_mutex_t lock;
    struct queue queue, handed;
    struct costs costs;
    struct pipeline_stats stats;
    bool stopping;

    unsigned seated;
    unsigned summons; /* calls for a worker that none has answered yet */
    unsigned worker_count, idle_workers;
    pthread_cond_t wake_worker;

    enum gpu_state gpu;
    int64_t crowded_ns; /* counts up to PATIENCE_NS */
    uint64_t in_flight; /* bytes on the GPU */
    bool has_starter;
    pthread_t starter;
    unsigned feeder_count, turns;
    struct feeder *feeders;
    pthread_cond_t wake_feeder;

    pthread_t workers[];
};

static void *worker_main(void *argument);

static bool gpu_takes_all(const struct scheduler *s)
{
    return s->engine == ENGINE_GPU && s->gpu == GPU_READY;
}

static bool seat_is_free(const struct scheduler *s)
{
    return s->seated < s->seats && !gpu_takes_all(s);
}

/* Copying a span to pinned memory costs the CPU as much as summing it: those are left out. */
static struct backlog spillable(const struct scheduler *s)
{
    struct backlog backlog = {0};

    if (seat_is_free(s))
        return backlog;
    for (const struct request *r = TAILQ_FIRST(&s->queue); r; r = TAILQ_NEXT(r, link)) {
        if (r->pinnable) {
            backlog.bytes += r->untaken;
            backlog.cpu_ns += (double)r->untaken * s->costs.cpu_byte_ns[r->set] / s->seats;
        }
    }
    return backlog;
}

static uint64_t gpu_share(const struct scheduler *s)
{
    if (s->gpu != GPU_READY || (TAILQ_EMPTY(&s->queue) && TAILQ_EMPTY(&s->handed)))
        return 0;
    if (gpu_takes_all(s) || !TAILQ_EMPTY(&s->handed))
        return LANE_MAX_BYTES;
    uint64_t share = costs_gpu_share(&s->costs, spillable(s), s->in_flight);
    return MIN(share, LANE_MAX_BYTES);
}

static void summon_worker(struct scheduler *s)
{
    if (s->idle_workers <= s->summons && s->worker_count < s->seats) {
        if (thread_start(&s->workers[s->worker_count], worker_main, s)) {
            /* With no thread to be had, the seat goes to the caller that has waited longest. */
            pthread_cond_signal(&TAILQ_FIRST(&s->queue)->wake);
            return;
        }
        s->worker_count++;
    }
    s->summons++;
    pthread_cond_signal(&s->wake_worker);
}

/* Wakes one thread, which calls this again when it has taken its share. */
static void rouse(struct scheduler *s)
{
    if (!TAILQ_EMPTY(&s->handed))
        pthread_cond_signal(&s->wake_feeder);
    if (TAILQ_EMPTY(&s->queue))
        return;
    if (seat_is_free(s) && s->seated + s->summons < s->seats)
        summon_worker(s);
    else if (gpu_share(s))
        pthread_cond_signal(&s->wake_feeder);
}

static void sum_on_cpu(const struct load *load)
{
    for (struct span *part = load->parts; part < load->parts + load->count; part++)
        part->sums = sums_compute(load->set, part->data, part->size);
}

/* Without the lock, which the reporter may need. */
static void report(const struct scheduler *s, const struct error *line)
{
    if (s->reporter.report)
        s->reporter.report(s->reporter.context, line->text);
}

static void give_up_gpu(struct scheduler *s, const struct error *error)
{
    struct error line;

    pthread_mutex_lock(&s->lock);
    bool is_news = s->gpu != GPU_NONE;
    s->gpu = GPU_NONE;
    s->stats.gpu_errors++;
    for (struct request *r = TAILQ_FIRST(&s->handed); r; r = TAILQ_NEXT(r, link))
        pthread_cond_signal(&r->wake);
    pthread_mutex_unlock(&s->lock);

    fail(&line, 0, "the GPU failed: %s; summing on the CPU from now on", error->text);
    if (is_news)
        report(s, &line);
}

/* When no worker serves the main queue, the two take turns. */
static struct queue *queue_to_serve(struct scheduler *s)
{
    if (TAILQ_EMPTY(&s->handed) || (gpu_takes_all(s) && !TAILQ_EMPTY(&s->queue) && s->turns++ % 2))
        return &s->queue;
    return &s->handed;
}

static void gather(struct scheduler *s, struct load *load)
{
    struct queue *queue = queue_to_serve(s);

    for (struct request *r = TAILQ_FIRST(queue), *next; r; r = next) {
        next = TAILQ_NEXT(r, link);
        if (r->pinnable || gpu_takes_all(s) || queue == &s->handed)
            queue_take(queue, r, load);
    }
}

static void feed(struct scheduler *s, unsigned stream, struct lane_batch *batch, struct load *load)
{
    struct error error;
    uint64_t in_flight = s->in_flight += load->bytes;

    rouse(s);
    pthread_mutex_unlock(&s->lock);
    batch->set = load->set;
    batch->count = load->count;
    int64_t ns = offload_run(&s->offload, stream, batch, &error);
    if (ns < 0) {
        give_up_gpu(s, &error);
        sum_on_cpu(load);
    }
    pthread_mutex_lock(&s->lock);

    s->in_flight -= load->bytes;
    if (ns < 0) {
        s->stats.cpu_bytes += queue_finish(load);
        rouse(s);
    } else {
        costs_observe_gpu(&s->costs, in_flight, ns);
        s->stats.gpu_batches++;
        s->stats.gpu_bytes += queue_finish(load);
    }
}

static void *feeder_main(void *argument)
{
    struct feeder *feeder = argument;
    struct scheduler *s = feeder->scheduler;
    struct lane_batch *batch = &feeder->batch;

    pthread_mutex_lock(&s->lock);
    while (!s->stopping) {
        struct load load = {feeder->pieces, batch->spans, .max_count = LANE_MAX_SPANS,
                            .max_bytes = gpu_share(s)};
        if (load.max_bytes) {
            gather(s, &load);
            feed(s, (unsigned)(feeder - s->feeders), batch, &load);
        } else {
            pthread_cond_wait(&s->wake_feeder, &s->lock);
        }
    }
    pthread_mutex_unlock(&s->lock);
    return NULL;
}

/* Called without the lock, by the one thread that may: the CPU carries on meanwhile. */
static int open_gpu(struct scheduler *s, struct error *error)
{
    struct gpu_costs costs = {0};
    int result = offload_open(&s->offload, &costs, error);

    if (result == 0) {
        s->feeders = calloc(LANE_STREAMS, sizeof(*s->feeders));
        if (!s->feeders) {
            fail(error, -ENOMEM, "out of memory");
            result = -ENOMEM;
        }
    }
    pthread_mutex_lock(&s->lock);
    while (result == 0 && s->feeder_count < LANE_STREAMS) {
        struct feeder *feeder = &s->feeders[s->feeder_count];

        feeder->scheduler = s;
        if (!thread_start(&feeder->thread, feeder_main, feeder))
            s->feeder_count++;
        else
            result = fail(error, -EAGAIN, "no thread could be started to feed it");
    }
    s->costs.gpu = costs;
    s->gpu = result == 0 ? GPU_READY : GPU_NONE;
    s->stats.gpu_errors += result < 0 && result != -ENODEV;
    pthread_mutex_unlock(&s->lock);
    return result;
}

static void *starter_main(void *argument)
{
    struct error error, line;
    int result = open_gpu(argument, &error);

    if (result < 0 && result != -ENODEV) {
        fail(&line, 0, "cannot use the GPU: %s; summing on the CPU", error.text);
        report(argument, &line);
    }
    return NULL;
}

static void consider_starting_gpu(struct scheduler *s, int64_t worked_ns)
{
    s->crowded_ns += worked_ns / s->seats;
    if (s->crowded_ns >= PATIENCE_NS && !thread_start(&s->starter, starter_main, s)) {
        s->has_starter = true;
        s->gpu = GPU_STARTING;
    }
}

static void sum_a_share(struct scheduler *s, struct queue *queue, struct request *request)
{
    struct piece pieces[CPU_MAX_PIECES];
    struct span parts[CPU_MAX_PIECES];
    struct load load = {pieces, parts, .max_count = CPU_MAX_PIECES,
                        .max_bytes = costs_cpu_share(&s->costs, request->set, request->untaken)};

    queue_take(queue, request, &load);
    rouse(s);
    pthread_mutex_unlock(&s->lock);
    int64_t start = monotonic_ns();
    sum_on_cpu(&load);
    int64_t ns = monotonic_ns() - start;
    pthread_mutex_lock(&s->lock);

    costs_observe_cpu(&s->costs, load.set, load.bytes, ns);
    s->stats.cpu_bytes += queue_finish(&load);
    if (s->gpu == GPU_COLD && spillable(s).bytes)
        consider_starting_gpu(s, ns);
}

static void *worker_main(void *argument)
{
    struct scheduler *s = argument;

    pthread_mutex_lock(&s->lock);
    while (!s->stopping) {
        if (!s->summons) {
            s->idle_workers++;
            pthread_cond_wait(&s->wake_worker, &s->lock);
            s->idle_workers--;
            continue;
        }
        s->summons--;
        if (seat_is_free(s)) {
            s->seated++;
            while (!TAILQ_EMPTY(&s->queue))
                sum_a_share(s, &s->queue, TAILQ_FIRST(&s->queue));
            s->seated--;
        }
    }
    pthread_mutex_unlock(&s->lock);
    return NULL;
}

void scheduler_run(struct scheduler *s, sum_set set, struct span *spans, size_t count, bool counted)
{
    struct request request = {set, counted, .pinnable = true, .span = spans,
                              .wake = PTHREAD_COND_INITIALIZER};

    for (size_t i = 0; i < count; i++) {
        request.untaken += spans[i].size;
        request.pinnable &= !spans[i].size || pool_holds(s->offload.pool, &spans[i]);
    }
    request.unfinished = request.untaken;

    pthread_mutex_lock(&s->lock);
    if (request.untaken)
        TAILQ_INSERT_TAIL(&s->queue, &request, link);
    while (request.unfinished) {
        if (request.untaken && seat_is_free(s)) {
            s->seated++;
            while (request.untaken)
                sum_a_share(s, &s->queue, &request);
            s->seated--;
        }
        rouse(s);
        if (request.unfinished)
            pthread_cond_wait(&request.wake, &s->lock);
    }
    pthread_mutex_unlock(&s->lock);
    pthread_cond_destroy(&request.wake);
}

void scheduler_hand_over(struct scheduler *s, struct request *request, sum_set set,
                         struct span *span)
{
    *request = (struct request){set,
                                .counted = true,
                                .span = span,
                                .untaken = span->size,
                                .unfinished = span->size,
                                .wake = PTHREAD_COND_INITIALIZER};
    pthread_mutex_lock(&s->lock);
    TAILQ_INSERT_TAIL(&s->handed, request, link);
    rouse(s);
    pthread_mutex_unlock(&s->lock);
}

void scheduler_collect(struct scheduler *s, struct request *request)
{
    pthread_mutex_lock(&s->lock);
    while (request->unfinished) {
        if (request->untaken && s->gpu != GPU_READY)
            sum_a_share(s, &s->handed, request);
        else
            pthread_cond_wait(&request->wake, &s->lock);
    }
    pthread_mutex_unlock(&s->lock);
    pthread_cond_destroy(&request->wake);
}

bool scheduler_has_gpu(struct scheduler *s)
{
    pthread_mutex_lock(&s->lock);
    bool ready = s->gpu == GPU_READY;
    pthread_mutex_unlock(&s->lock);
    return ready;
}

void scheduler_note_crowding(struct scheduler *s, int64_t worked_ns)
{
    pthread_mutex_lock(&s->lock);
    if (s->gpu == GPU_COLD)
        consider_starting_gpu(s, worked_ns);
    pthread_mutex_unlock(&s->lock);
}

int scheduler_start_gpu(struct scheduler *s, struct error *error)
{
    if (s->gpu == GPU_NONE)
        return fail(error, -ENODEV, "none was configured");
    return s->gpu == GPU_READY ? 0 : open_gpu(s, error);
}

struct pipeline_stats scheduler_stats(struct scheduler *s)
{
    pthread_mutex_lock(&s->lock);
    struct pipeline_stats stats = s->stats;
    pthread_mutex_unlock(&s->lock);
    return stats;
}

struct scheduler *scheduler_new(const struct pipeline_config *config, struct reporter reporter,
                                struct pool *pool)
{
    unsigned seats = config->threads ? config->threads : pipeline_default_threads();
    struct scheduler *s = calloc(1, sizeof(*s) + seats * sizeof(*s->workers));

    if (!s)
        return NULL;
    s->engine = config->engine;
    s->seats = seats;
    s->reporter = reporter;
    s->offload = (struct offload){config->gpu, pool};
    s->gpu = config->gpu && config->engine != ENGINE_CPU ? GPU_COLD : GPU_NONE;
    TAILQ_INIT(&s->handed);
    TAILQ_INIT(&s->queue);
    costs_init(&s->costs);
    pthread_mutex_init(&s->lock, NULL);
    pthread_cond_init(&s->wake_worker, NULL);
    pthread_cond_init(&s->wake_feeder, NULL);
    return s;
}

void scheduler_free(struct scheduler *s)
{
    if (!s)
        return;
    pthread_mutex_lock(&s->lock);
    s->stopping = true;
    pthread_cond_broadcast(&s->wake_worker);
    pthread_cond_broadcast(&s->wake_feeder);
    pthread_mutex_unlock(&s->lock);

    for (unsigned i = 0; i < s->worker_count; i++)
        pthread_join(s->workers[i], NULL);
    if (s->has_starter)
        pthread_join(s->starter, NULL);
    for (unsigned i = 0; i < s->feeder_count; i++)
        pthread_join(s->feeders[i].thread, NULL);
    offload_close(&s->offload);

    pthread_cond_destroy(&s->wake_feeder);
    pthread_cond_destroy(&s->wake_worker);
    pthread_mutex_destroy(&s->lock);
    free(s->feeders);
    free(s);
}
