#include <fcntl.h>
#include <unistd.h>

#include "fs/volume/internal.h"

#define INTERVAL_MS 2000

/*
 * Between the snapshot and the sync. An intent still in use shows itself in this time, and is
 * kept. The short pause outlasts a clock tick, so no later change can repeat a recorded ctime.
 */
#define LONG_PAUSE_MS 200
#define SHORT_PAUSE_MS 11

/* Up to this many are synced one by one, which spares other programs' dirty data. */
#define FEW_NODES 32

/* A change that finds more intents or unsynced nodes than this runs a checkpoint first. */
#define PENDING_MAX 65536

static size_t pending(struct volume *volume)
{
    size_t intents = intents_count(volume);

    pthread_mutex_lock(&volume->checkpoints.mutex);
    size_t nodes = volume->checkpoints.unsynced.count;
    pthread_mutex_unlock(&volume->checkpoints.mutex);
    return intents + nodes;
}

int change_begin(struct volume *volume, enum demand demand, struct change *change)
{
    struct checkpoints *c = &volume->checkpoints;

    if (volume->options.read_only || volume->failure)
        return -EROFS;

    int err = catalog_admit(volume->catalog, demand);
    if (!err && pending(volume) >= PENDING_MAX)
        err = volume_checkpoint(volume);
    if (err)
        return err;

    pthread_mutex_lock(&c->mutex);
    *change = (struct change){volume, c->side};
    c->changes[c->side]++;
    pthread_mutex_unlock(&c->mutex);
    return 0;
}

void change_end(const struct change *change)
{
    struct checkpoints *c = &change->volume->checkpoints;

    checkpoint_request(change->volume);
    pthread_mutex_lock(&c->mutex);
    if (--c->changes[change->side] == 0 && change->side != c->side)
        pthread_cond_broadcast(&c->changed);
    pthread_mutex_unlock(&c->mutex);
}

void checkpoint_request(struct volume *volume)
{
    struct checkpoints *c = &volume->checkpoints;

    if (c->wanted)
        return;
    pthread_mutex_lock(&c->mutex);
    c->wanted = true;
    pthread_cond_broadcast(&c->changed);
    pthread_mutex_unlock(&c->mutex);
}

void checkpoint_include(struct node *node)
{
    struct volume *volume = node->tree->volume;
    struct unsynced *unsynced = &volume->checkpoints.unsynced;

    if (volume->home.scratch)
        return;
    pthread_mutex_lock(&volume->checkpoints.mutex);
    if (unsynced->count >= (node_is_local(node) ? FEW_NODES : 2 * PENDING_MAX)) {
        unsynced->everything = true;
    } else if (node_claim_sync(node)) {
        if (unsynced->count % FEW_NODES == 0)
            unsynced->nodes =
                xrealloc(unsynced->nodes, unsynced->count + FEW_NODES, sizeof(void *));
        unsynced->nodes[unsynced->count++] = node;
    }
    pthread_mutex_unlock(&volume->checkpoints.mutex);
    checkpoint_request(volume);
}

/* A deleted file that is still in use keeps its record, and a power cut can restore its name. */
static bool needs_no_sync(struct node *node)
{
    pthread_mutex_t *names = &node->tree->volume->names;

    if (!node_is_deleted(node))
        return false;
    busy_mutex_lock(names);
    bool has_record = node->type == S_IFREG && (node->file || node->kept);
    pthread_mutex_unlock(names);
    return !has_record;
}

/* -ESTALE if it takes a sync of the whole store. */
static int try_fsync(struct node *node)
{
    AUTO_CLOSE int fd = node_open(node, O_RDONLY, NULL, NULL);

    if (fd < 0 || (node->type == S_IFDIR && !node->tree->volume->store.local))
        return needs_no_sync(node) ? 0 : -ESTALE;
    return fsync(fd) == 0 ? 0 : errno == EINVAL ? -ESTALE : -errno;
}

static int sync_everything(struct volume *volume, bool foreign)
{
    if (foreign)
        sync();
    return store_sync(&volume->store);
}

int checkpoint_sync_node(struct node *node)
{
    int err = try_fsync(node);

    return err == -ESTALE ? sync_everything(node->tree->volume, node->foreign) : err;
}

static int sync_unsynced(struct volume *volume, struct unsynced *unsynced)
{
    bool everything = unsynced->everything || unsynced->count > FEW_NODES;
    bool missed = false, foreign = false;
    int err = everything ? store_sync(&volume->store) : 0;

    for (size_t i = 0; i < unsynced->count; i++) {
        struct node *node = unsynced->nodes[i];
        bool done =
            everything && (node_is_local(node) || (node->type == S_IFDIR && !node->foreign));
        int result = err || done || needs_no_sync(node) ? 0 : try_fsync(node);
        if (result == -ESTALE) {
            missed = true;
            foreign |= node->foreign;
        } else if (result) {
            err = result;
        }
        node_put(node, 1);
    }
    free(unsynced->nodes);
    return err || !missed ? err : sync_everything(volume, foreign);
}

/* From here on the records so far need intents. Returns what the changes until now have touched. */
static struct unsynced snapshot(struct volume *volume)
{
    struct checkpoints *c = &volume->checkpoints;

    c->wanted = false;
    busy_mutex_lock(&volume->names);
    volume->provisional_from = volume->next_record;
    pthread_mutex_unlock(&volume->names);
    intents_snapshot(volume);

    pthread_mutex_lock(&c->mutex);
    c->side ^= 1;
    while (c->changes[c->side ^ 1])
        pthread_cond_wait(&c->changed, &c->mutex);

    struct unsynced unsynced = c->unsynced;
    c->unsynced = (struct unsynced){0};
    for (size_t i = 0; i < unsynced.count; i++)
        node_release_sync(unsynced.nodes[i]);
    pthread_mutex_unlock(&c->mutex);
    return unsynced;
}

static int commit(struct volume *volume)
{
    int err = files_flush(volume);

    comparison_store(volume);
    if (!err)
        err = intents_retire(volume);
    if (!err && volume->settings.durable_below != volume->provisional_from) {
        struct settings settings = volume->settings;
        settings.durable_below = volume->provisional_from;
        if (!(err = catalog_put_settings(volume->catalog, &settings)))
            volume->settings.durable_below = settings.durable_below;
    }
    return err ? err : catalog_sync(volume->catalog);
}

static int run(struct volume *volume, unsigned pause_ms)
{
    pthread_mutex_lock(&volume->checkpoints.running);
    struct unsynced unsynced = snapshot(volume);
    if (unsynced.count)
        sleep_ms(pause_ms);

    int err = sync_unsynced(volume, &unsynced);
    if (err) /* a second try would succeed, with the data lost */
        volume_fail(volume, err, "cannot sync the files");
    err = volume->failure ? volume->failure : commit(volume);
    if (!volume->failure && (err || intents_count(volume)))
        checkpoint_request(volume);
    pthread_mutex_unlock(&volume->checkpoints.running);
    return err;
}

int volume_checkpoint(struct volume *volume)
{
    return run(volume, SHORT_PAUSE_MS);
}

static void *run_periodically(void *argument)
{
    struct volume *volume = argument;
    struct checkpoints *c = &volume->checkpoints;

    pthread_mutex_lock(&c->mutex);
    while (!c->stopping) {
        if (!c->wanted) {
            pthread_cond_wait(&c->changed, &c->mutex);
            continue;
        }
        int64_t due = monotonic_ns() + INTERVAL_MS * NS_PER_MS;
        while (!c->stopping && condition_wait_until(&c->changed, &c->mutex, due))
            continue;
        if (c->stopping)
            break;
        pthread_mutex_unlock(&c->mutex);
        run(volume, LONG_PAUSE_MS);
        pthread_mutex_lock(&c->mutex);
    }
    pthread_mutex_unlock(&c->mutex);
    return NULL;
}

int checkpoints_start(struct volume *volume)
{
    int err = thread_start(&volume->checkpoints.thread, run_periodically, volume);

    volume->checkpoints.started = !err;
    return err;
}

int checkpoints_stop(struct volume *volume)
{
    struct checkpoints *c = &volume->checkpoints;

    if (!c->started) { /* recovery has not finished, so its intents must stay */
        free(c->unsynced.nodes);
        return 0;
    }
    pthread_mutex_lock(&c->mutex);
    c->stopping = true;
    pthread_cond_broadcast(&c->changed);
    pthread_mutex_unlock(&c->mutex);
    pthread_join(c->thread, NULL);

    /* umount does not wait for the daemon, so whoever queries the catalog next sees this first. */
    if (!volume->failure)
        catalog_sync(volume->catalog);
    return volume_checkpoint(volume);
}
