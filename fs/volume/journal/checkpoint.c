/*
 * Checkpoints, and the changes that run beside them.
 *
 * A change joins one of two counters. A checkpoint points new changes at the other, and waits for
 * the first to empty. So it never holds a change up, and is not starved by a stream of them.
 */
#include <fcntl.h>
#include <unistd.h>

#include "db/shrink.h"
#include "fs/volume/journal/inside.h"

#define INTERVAL_MS 2000

/*
 * Between the snapshot and the sync. An intent still in use shows itself in this time, and is
 * kept. The short pause outlasts a clock tick, so no later change can repeat a recorded ctime.
 */
#define LONG_PAUSE_MS 200
#define SHORT_PAUSE_MS 11

/* How long the catalog may go on shrinking after a checkpoint: while changes come, and if not. */
#define BUSY_SHRINK (20 * NS_PER_MS)
#define QUIET_SHRINK (500 * NS_PER_MS)

/* Up to this many are synced one by one, which spares other programs' dirty data. */
#define FEW_NODES 32

/* A change that finds more intents or unsynced nodes than this runs a checkpoint first. */
#define PENDING_MAX 65536

static size_t pending(struct journal *journal)
{
    size_t intents = intents_count(&journal->intents);

    lock_take(&journal->lock);
    size_t nodes = journal->unsynced.count;
    lock_drop(&journal->lock);
    return intents + nodes;
}

int journal_admit(struct journal *journal, enum demand demand)
{
    if (home_options(journal->home)->read_only || home_failure(journal->home))
        return -EROFS;

    int err = catalog_admit(journal->catalog, demand);
    return err || pending(journal) < PENDING_MAX ? err : journal_checkpoint(journal);
}

struct change change_begin(struct journal *journal)
{
    lock_take(&journal->lock);
    struct change change = {journal, journal->side};
    journal->changes[change.side]++;
    lock_drop(&journal->lock);
    return change;
}

void change_end(struct change change)
{
    struct journal *journal = change.journal;

    journal_request(journal);
    lock_take(&journal->lock);
    if (--journal->changes[change.side] == 0 && change.side != journal->side)
        pthread_cond_broadcast(&journal->changed);
    lock_drop(&journal->lock);
}

void journal_request(struct journal *journal)
{
    if (journal->wanted)
        return;
    lock_take(&journal->lock);
    journal->wanted = true;
    pthread_cond_broadcast(&journal->changed);
    lock_drop(&journal->lock);
}

void journal_include(struct journal *journal, struct node *node)
{
    struct unsynced *unsynced = &journal->unsynced;

    if (home_is_scratch(journal->home))
        return;
    lock_take(&journal->lock);
    if (unsynced->count >= (node_is_local(node) ? FEW_NODES : 2 * PENDING_MAX)) {
        unsynced->everything = true;
    } else if (node_claim_sync(node)) {
        if (unsynced->count % FEW_NODES == 0)
            unsynced->nodes =
                xrealloc(unsynced->nodes, unsynced->count + FEW_NODES, sizeof(void *));
        unsynced->nodes[unsynced->count++] = node;
    }
    lock_drop(&journal->lock);
    journal_request(journal);
}

/* Nodes that could not be synced by themselves, and so take a sync of all that holds them. */
struct missed {
    bool in_store, elsewhere;
};

/* A file system that is mounted inside the store may be of another kind. */
static int sync_foreign_directory(int fd)
{
    AUTO_FILESYSTEM struct filesystem fs = NO_FILESYSTEM;
    int err = filesystem_open(&fs, fd);

    return err ? err : fs.kind == FILESYSTEM_KERNEL ? sync_directory(fd) : filesystem_sync(&fs, fd);
}

/* -EINVAL if that is not possible. FUSE often answers for a directory without doing anything. */
static int sync_open(struct node *node, int fd)
{
    if (node_type(node) != S_IFDIR || node_is_local(node))
        return sys_result(fsync(fd));
    return node_is_foreign(node) ? sync_foreign_directory(fd) : -EINVAL;
}

/* A deleted file that still keeps its record counts, since a power cut can restore its name. */
static int sync_alone(struct node *node, struct missed *missed)
{
    if (node_is_gone(node))
        return 0;

    AUTO_CLOSE int fd = node_open(node, O_RDONLY, NULL, NULL);
    int err = fd < 0 ? -EINVAL : sync_open(node, fd);
    if (err != -EINVAL)
        return err;
    if (!node_is_gone(node))
        *missed = (struct missed){true, missed->elsewhere || node_is_foreign(node)};
    return 0;
}

static int sync_missed(const struct store *store, struct missed missed)
{
    if (missed.elsewhere)
        sync();
    return missed.in_store ? store_sync(store) : 0;
}

int journal_sync_node(struct journal *journal, struct node *node)
{
    struct missed missed = {0};
    int err = sync_alone(node, &missed);

    return err ? err : sync_missed(home_store(journal->home), missed);
}

static int sync_unsynced(const struct store *store, struct unsynced *unsynced)
{
    bool everything = unsynced->everything || unsynced->count > FEW_NODES;
    struct missed missed = {0};
    int err = everything ? store_sync(store) : 0;

    for (size_t i = 0; i < unsynced->count; i++) {
        struct node *node = unsynced->nodes[i];
        bool done = everything &&
                    (node_is_local(node) || (node_type(node) == S_IFDIR && !node_is_foreign(node)));
        if (!err && !done)
            err = sync_alone(node, &missed);
        node_put(node, 1);
    }
    free(unsynced->nodes);
    return err ? err : sync_missed(store, missed);
}

/* From here on the records so far need intents. Returns what the changes until now have touched. */
static struct unsynced snapshot(struct journal *journal)
{
    journal->wanted = false;
    journal->provisional_from = journal->next_id;
    intents_snapshot(&journal->intents);

    lock_take(&journal->lock);
    journal->side ^= 1;
    while (journal->changes[journal->side ^ 1])
        pthread_cond_wait(&journal->changed, &journal->lock.mutex);

    struct unsynced unsynced = journal->unsynced;
    journal->unsynced = (struct unsynced){0};
    for (size_t i = 0; i < unsynced.count; i++)
        node_release_sync(unsynced.nodes[i]);
    lock_drop(&journal->lock);
    return unsynced;
}

static int commit(struct journal *journal)
{
    int err = home_failure(journal->home);

    if (!err)
        err = journal->flush(journal->context);
    if (!err)
        err = intents_retire(journal);
    if (!err)
        err = home_save_progress(journal->home, journal->provisional_from);
    if (!err)
        err = catalog_sync(journal->catalog);
    return err ? err : catalog_stay_in_place(journal->catalog);
}

static int run(struct journal *journal, unsigned pause_ms)
{
    assert(no_lock_is_held());
    lock_take(&journal->running);
    struct unsynced unsynced = snapshot(journal);
    if (unsynced.count)
        sleep_ms(pause_ms);

    int err = sync_unsynced(home_store(journal->home), &unsynced);
    if (err) /* a second try would succeed, with the data lost */
        home_fail(journal->home, err, "cannot sync the files");
    err = commit(journal);
    home_complain_of_catalog(journal->home, err);
    if (!home_failure(journal->home) && (err || intents_count(&journal->intents)))
        journal_request(journal);
    lock_drop(&journal->running);
    return err;
}

static void request_if_wasteful(struct journal *journal)
{
    if (catalog_is_wasteful(journal->catalog))
        journal_request(journal);
}

int journal_checkpoint(struct journal *journal)
{
    int err = run(journal, SHORT_PAUSE_MS);

    if (!err)
        request_if_wasteful(journal);
    return err;
}

/* Sleeps until a checkpoint has been wanted for an interval. False if it is time to stop. */
static bool wait_until_due(struct journal *journal)
{
    pthread_mutex_t *mutex = &journal->lock.mutex;

    lock_take(&journal->lock);
    while (!journal->stopping && !journal->wanted)
        pthread_cond_wait(&journal->changed, mutex);

    int64_t due = monotonic_ns() + INTERVAL_MS * NS_PER_MS;
    while (!journal->stopping && condition_wait_until(&journal->changed, mutex, due))
        continue;

    bool is_due = !journal->stopping;
    lock_drop(&journal->lock);
    return is_due;
}

/* Only a change can leave room unused, so a mount that has nothing more to shrink stays idle. */
static void *run_periodically(void *context)
{
    struct journal *journal = context;

    while (wait_until_due(journal))
        if (!run(journal, LONG_PAUSE_MS) &&
            home_shrink_catalog(journal->home, journal->wanted ? BUSY_SHRINK : QUIET_SHRINK))
            journal_request(journal);
    return NULL;
}

int journal_open(struct home *home, journal_flusher *flush, void *context, struct journal **out)
{
    struct journal *journal = *out = xcalloc(1, sizeof(*journal));
    int64_t id = 0;
    int err = catalog_unused_id(home_catalog(home), home_settings(home)->durable_below, &id);

    *journal = (struct journal){home,
                                home_catalog(home),
                                flush,
                                context,
                                id,
                                id,
                                id,
                                random_number(),
                                .intents.lock = LOCK_INIT(LOCK_INTENTS),
                                .running = LOCK_INIT(LOCK_CHECKPOINT),
                                .lock = LOCK_INIT(LOCK_CHANGES)};
    condition_init(&journal->changed);
    return err;
}

static void request_checkpoint(void *journal)
{
    journal_request(journal);
}

int journal_start(struct journal *journal)
{
    int err = thread_start(&journal->thread, run_periodically, journal);

    journal->started = !err;
    request_if_wasteful(journal);
    if (!err)
        home_start_watching(journal->home, request_checkpoint, journal);
    return err;
}

void journal_stop(struct journal *journal)
{
    home_stop_watching(journal->home);
    lock_take(&journal->lock);
    journal->stopping = true;
    pthread_cond_broadcast(&journal->changed);
    lock_drop(&journal->lock);
    if (journal->started)
        pthread_join(journal->thread, NULL);
}

int journal_close(struct journal *journal)
{
    /* umount does not wait for the daemon, so whoever queries the catalog next sees this first. */
    if (journal->started && !home_failure(journal->home))
        catalog_sync(journal->catalog);

    int err = journal->started ? journal_checkpoint(journal) : 0;
    intents_free(&journal->intents);
    free(journal->unsynced.nodes);
    free(journal);
    return err;
}
