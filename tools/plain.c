/*
 * This thread reads the manifest, and opens its files into a window. The readers take them from
 * there, and whoever finishes the oldest reports it.
 */
#include "tools/plain.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "common/thread.h"
#include "crc/stream.h"
#include "fs/volume/store/cache.h"

/* So many files can be finished behind a large one; and so many can wait, open, for a reader. */
#define WINDOW 4096
#define WAITING 128

struct item {
    struct manifest_entry entry; /* with the path for a name */
    int fd;
    bool done, maybe_cached;
    int result; /* a state, or a negative errno */
};

struct checking {
    struct listed *listed;
    struct sink sink;
    struct cancel cancel;
    struct pipeline *pipeline;
    struct store store;
    bool cached;

    pthread_mutex_t mutex; /* guards all below; a reader owns the item that it has taken */
    pthread_cond_t has_files, has_room;
    struct item window[WINDOW];
    size_t reported, taken, added; /* positions in the window, which wraps */
    bool ended;
    int status;
};

static int open_listed(const struct listed *listed)
{
    int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    int fd = sys_result(openat(listed->parent_fd, basename(listed->path), flags | O_NOATIME));

    return fd == -EPERM ? sys_result(openat(listed->parent_fd, basename(listed->path), flags)) : fd;
}

static int check_file(struct checking *c, struct item *item)
{
    AUTO_CLOSE int fd = item->fd;
    struct fixity actual;

    item->maybe_cached =
        fd >= 0 && !c->cached && !cancel_check(&c->cancel) && !cache_evict(&c->store, fd);

    int err =
        fd < 0 ? fd
               : fixity_of_file(fd, manifest_needs(&item->entry), c->pipeline, &c->cancel, &actual);
    if (err)
        return err == -ENOENT ? STATE_MISSING : err == -EIO ? STATE_UNREADABLE : err;
    manifest_reconsider(&item->entry, &actual.sums);
    return fixity_agrees(&item->entry.fixity, &actual) ? STATE_OK : STATE_MODIFIED;
}

static void report(struct checking *c, const struct item *item)
{
    json_object *summary = c->listed->summary;
    int result = item->result;

    c->status |= result < 0 ? EXIT_TROUBLE : result != STATE_OK ? EXIT_FINDINGS : 0;
    if (result == -ECANCELED)
        return;
    if (item->maybe_cached)
        json_set_int(summary, "maybe_cached", json_int(summary, "maybe_cached") + 1);
    if (result == STATE_OK && !c->listed->verbose) {
        c->listed->unshown++;
        return;
    }

    json_object *event = event_new(result < 0 ? "error" : "file", item->entry.name);
    if (result < 0)
        json_set_text(event, "message", strerror(-result));
    else
        json_set_text(event, "state", state_name((enum state)result));
    sink_emit(&c->sink, event);
}

/* It is woken only for a good part of the room, and not for each file. */
static bool has_room(const struct checking *c, size_t share)
{
    return c->added - c->taken < WAITING / share && c->added - c->reported < WINDOW;
}

static void *run_reader(void *argument)
{
    struct checking *c = argument;

    busy_mutex_lock(&c->mutex);
    while (c->taken < c->added || !c->ended) {
        if (c->taken == c->added) {
            pthread_cond_wait(&c->has_files, &c->mutex);
            continue;
        }

        struct item *item = &c->window[c->taken++ % WINDOW];
        pthread_mutex_unlock(&c->mutex);
        item->result = check_file(c, item);
        busy_mutex_lock(&c->mutex);
        item->done = true;
        while (c->reported < c->taken && (item = &c->window[c->reported % WINDOW])->done) {
            report(c, item);
            free(item->entry.name);
            c->reported++;
        }
        if (has_room(c, 2))
            pthread_cond_signal(&c->has_room);
    }
    pthread_mutex_unlock(&c->mutex);
    return NULL;
}

static void add_files(struct checking *c)
{
    struct listed *listed = c->listed;

    while (!cancel_check(&c->cancel) && listed_next(listed)) {
        struct item item = {listed->entry, listed->parent_fd < 0 ? -ENOENT : open_listed(listed)};
        item.entry.name = xstrdup(listed->path);

        busy_mutex_lock(&c->mutex);
        while (!has_room(c, 1))
            pthread_cond_wait(&c->has_room, &c->mutex);
        c->window[c->added++ % WINDOW] = item;
        pthread_cond_signal(&c->has_files);
        pthread_mutex_unlock(&c->mutex);
    }
    pthread_mutex_lock(&c->mutex);
    c->ended = true;
    pthread_cond_broadcast(&c->has_files);
    pthread_mutex_unlock(&c->mutex);
}

static void check_files(struct checking *c, unsigned wanted)
{
    AUTO_FREE pthread_t *readers = xcalloc(wanted, sizeof(*readers));
    unsigned count = 0;
    int err = 0;

    while (count < wanted && !(err = thread_start(&readers[count], run_reader, c)))
        count++;
    if (count)
        add_files(c);
    else
        log_error("cannot start a thread: %s", strerror(-err));
    while (count)
        pthread_join(readers[--count], NULL);
    if (cancel_check(&c->cancel))
        c->listed->ended = false;
}

int check_plain(struct listed *listed)
{
    struct session *session = listed->session;
    struct pipeline_config config = session->options.pipeline;
    const char *engine = json_text(session->request, "engine");
    AUTO_FREE struct checking *c = xcalloc(1, sizeof(*c));
    struct error error;

    if (engine)
        engine_find(engine, &config.engine);
    config.threads = (unsigned)json_int(session->request, "threads");
    if (pipeline_open(&config, &c->pipeline, &error)) {
        log_error("%s", error.text);
        return listed_close(listed, EXIT_TROUBLE);
    }
    c->listed = listed;
    c->sink = session_sink(session);
    c->cancel = session_cancel(session);
    c->cached = json_flag(session->request, "cached");
    pthread_mutex_init(&c->mutex, NULL);
    pthread_cond_init(&c->has_files, NULL);
    pthread_cond_init(&c->has_room, NULL);
    session->root = listed->root;
    json_set_int(listed->summary, "maybe_cached", 0);
    raise_descriptor_limit();

    unsigned readers = pipeline_default_threads();
    if (!c->cached) {
        store_open(&c->store, listed->root); /* without it, each file's file system is looked up */
        cache_evict_device(&c->store);
        readers = store_readers(&c->store);
    }
    check_files(c, config.threads ? config.threads : readers);
    listed_report_unlisted(listed, "");
    if (!c->cached)
        store_close(&c->store);
    pipeline_close(c->pipeline);
    return listed_close(listed, c->status);
}
