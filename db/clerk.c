/*
 * The clerk: a thread that runs deferred changes and commits them, so that no request has to.
 *
 * Making a small file takes three changes, and nothing reads them for a while. So a change that
 * says what it is about is only remembered. A query that says the same sees whether any such change
 * could matter to it, and runs them all first if so; any other statement always does. Whoever runs
 * them, they keep their order, and so nothing can tell that they were put off.
 */
#include <sched.h>
#include <semaphore.h>

#include "common/thread.h"
#include "db/query.h"

/* Waking the clerk is worth it for this many changes. */
#define BATCH 256

/* A power of two, and far above BATCH: a false match only costs the query its shortcut. */
#define FILTER_BITS 16384

struct clerk {
    pthread_t thread;
    sem_t called;
    atomic_bool stopping;

    /* Guarded by the catalog's lock. */
    size_t deferred;                     /* since it was last called */
    uint64_t subjects[FILTER_BITS / 64]; /* of the changes that have yet to run */
};

static size_t bit_of(uint64_t subject)
{
    return subject * 0x9e3779b97f4a7c15 >> __builtin_clzll(FILTER_BITS - 1);
}

/* On a disk that is full or failing, the caller is to hear of trouble at once. */
bool clerk_takes(struct catalog *catalog, struct values values)
{
    struct clerk *clerk = catalog->clerk;

    if (!clerk || !values.subjects[0] || !catalog->untroubled)
        return false;
    if (!catalog->unrun)
        memset(clerk->subjects, 0, sizeof(clerk->subjects));
    for (size_t i = 0; i < ARRAY_SIZE(values.subjects); i++)
        clerk->subjects[bit_of(values.subjects[i]) / 64] |= 1ULL << bit_of(values.subjects[i]) % 64;
    if (++clerk->deferred == BATCH) {
        clerk->deferred = 0;
        sem_post(&clerk->called);
    }
    return true;
}

bool clerk_may_affect(const struct catalog *catalog, struct values values)
{
    size_t bit = bit_of(values.subjects[0]);

    return catalog->unrun &&
           (!values.subjects[0] || catalog->clerk->subjects[bit / 64] >> bit % 64 & 1);
}

/* It gives the lock up after each change if anyone is waiting. False once there is no more. */
static bool work(struct catalog *catalog)
{
    int err = 0;

    catalog_lock(catalog);
    while (!err && catalog->unrun) {
        err = transaction_run_next(catalog);
        if (catalog->lock_waiters)
            break;
    }

    bool has_more = !err && catalog->unrun;
    if (!has_more)
        transaction_commit_if_due(catalog, err);
    catalog_unlock(catalog);
    return has_more;
}

static void *run(void *argument)
{
    struct catalog *catalog = argument;

    while (!catalog->clerk->stopping) {
        sem_wait(&catalog->clerk->called);
        while (!catalog->clerk->stopping && work(catalog))
            sched_yield();
    }
    return NULL;
}

void catalog_start_clerk(struct catalog *catalog)
{
    struct clerk *clerk = xcalloc(1, sizeof(*clerk));

    sem_init(&clerk->called, 0, 0);
    catalog_admit(catalog, DEMAND_GROW); /* finds out whether it is untroubled */
    catalog_lock(catalog);
    catalog->clerk = clerk;
    if (thread_start(&clerk->thread, run, catalog)) {
        catalog->clerk = NULL;
        free(clerk);
    }
    catalog_unlock(catalog);
}

void clerk_stop(struct catalog *catalog)
{
    struct clerk *clerk = catalog->clerk;

    if (!clerk)
        return;
    clerk->stopping = true;
    sem_post(&clerk->called);
    pthread_join(clerk->thread, NULL);
    sem_destroy(&clerk->called);
    free(clerk);
}
