/* The clerk: a thread that runs deferred changes and commits them, so that no request has to. */
#include <sched.h>
#include <semaphore.h>

#include "common/thread.h"
#include "db/pending.h"

/* Waking it is worth it for this many. Fewer wait for the next commit. */
#define BATCH 256

struct clerk {
    struct catalog *catalog;
    pthread_t thread;
    sem_t called;
    atomic_bool stopping;
    size_t changes; /* guarded by the catalog's lock */
};

void clerk_note_change(struct clerk *clerk)
{
    if (++clerk->changes % BATCH == 0)
        sem_post(&clerk->called);
}

/* Stops after any change if somebody is waiting for the lock. Says whether there is more to do. */
static bool work(struct catalog *catalog)
{
    int err = 0;

    catalog_lock(catalog);
    while (!err && catalog->unrun) {
        err = pending_run_next(catalog);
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
    struct clerk *clerk = argument;

    while (!clerk->stopping) {
        sem_wait(&clerk->called);
        while (!clerk->stopping && work(clerk->catalog))
            sched_yield();
    }
    return NULL;
}

void catalog_start_clerk(struct catalog *catalog)
{
    struct clerk *clerk = xcalloc(1, sizeof(*clerk));

    clerk->catalog = catalog;
    sem_init(&clerk->called, 0, 0);
    if (thread_start(&clerk->thread, run, clerk)) {
        free(clerk);
        return;
    }
    catalog_admit(catalog, DEMAND_GROW); /* finds out whether it is untroubled */
    catalog_lock(catalog);
    catalog->clerk = clerk;
    catalog_unlock(catalog);
}

void clerk_stop(struct clerk *clerk)
{
    if (!clerk)
        return;
    clerk->stopping = true;
    sem_post(&clerk->called);
    pthread_join(clerk->thread, NULL);
    sem_destroy(&clerk->called);
    free(clerk);
}
